"""Matrix products."""

import numpy as np

from fusile.frontends.onnx.operators.elementwise import converted
from fusile.frontends.onnx.table import Tensor, operator

operator("MatMul")(np.matmul)


@operator("Gemm", since=7)
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    if b.ndim != 2:
        raise ValueError("the second factor must be a matrix")
    result = (a.mT if transA and a.ndim > 1 else a) @ (b.T if transB else b)
    result = result if alpha == 1 else result * alpha
    if c is not None and beta != 0:
        result = result + np.broadcast_to(c if beta == 1 else c * beta, result.shape)
    return converted(result, a.dtype)


@operator("Einsum")
def einsum(*factors: Tensor, equation: str) -> Tensor:
    return np.einsum(equation, *factors)


@operator("Det")
def det(x: Tensor) -> Tensor:
    return converted(np.linalg.det(x.astype(np.float64)), x.dtype)
