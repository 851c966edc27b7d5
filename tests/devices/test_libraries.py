"""CuPy, PyTorch and cuBLAS themselves. These need a real GPU."""

import numpy as np
import pytest
from samples import sample

import fusile
from fusile.runtime.devices import cublas


@pytest.fixture(autouse=True)
def gpu(cuda_driver):
    if cuda_driver is not None:
        pytest.skip("needs a GPU")


def step(x, bias):
    x *= 2
    return np.maximum(x + bias, 0).sum(axis=1), x, x.T[::-1]


def test_cupy_arrays_on_a_stream_of_their_own(transfers):
    cupy, x, bias = pytest.importorskip("cupy"), sample((300, 200), "f4"), sample(200, "f4")
    with cupy.cuda.Stream(non_blocking=True):
        on_device = cupy.asarray(x) + 0
        sums, same, view = fusile.jit(step, strict=True)(on_device, cupy.asarray(bias))
        assert isinstance(sums, cupy.ndarray) and same is on_device and not transfers
        assert cupy.shares_memory(view, on_device)
        for got, want in zip((sums, same, view), step(x, bias)):
            np.testing.assert_allclose(got.get(), want, rtol=1e-5)


def test_cuda_tensors_on_a_stream_of_their_own(transfers):
    torch, x, bias = pytest.importorskip("torch"), sample((300, 200), "f4"), sample(200, "f4")
    with torch.cuda.stream(torch.cuda.Stream()):
        on_device = torch.tensor(x, device="cuda") + 0
        sums, same, view = fusile.jit(step, strict=True)(on_device, torch.tensor(bias, device="cuda"))
        assert sums.is_cuda and same is on_device and not transfers
        for got, want in zip((sums, same, view), step(x, bias)):
            np.testing.assert_allclose(got.cpu().numpy(), want, rtol=1e-5)


@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_dlpack_both_ways(name, transfers):
    class OnlyDlpack:
        def __dlpack_device__(self):
            return given.__dlpack_device__()

        def __dlpack__(self, **options):
            return given.__dlpack__(**options)

    library, x = pytest.importorskip(name), sample((300, 200), "f4")
    given = library.asarray(x, **{"device": "cuda"} if name == "torch" else {})
    doubled = library.from_dlpack(fusile.jit(lambda x: x * 2, strict=True)(OnlyDlpack()))
    assert not transfers and (doubled == given * 2).all()


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
def test_cublas(dtype):
    if cublas.library() is None:
        pytest.skip("needs cuBLAS")
    a, b = sample((2, 700, 600), dtype), sample((800, 600), dtype, 1)
    compiled = fusile.jit(lambda a, b: a @ b.T, strict=True, target="cuda")
    assert "cublas.gemm" in compiled.explain(a, b)
    np.testing.assert_allclose(compiled(a, b), a @ b.T, atol=4000 * np.finfo(dtype).eps)
