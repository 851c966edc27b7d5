"""Builds small ONNX models, and judges sessions by `onnx.reference`."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from fusile.onnx import InferenceSession

RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.standard_normal(shape, np.float32)


def integers(dtype, *shape):
    return RNG.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def model_of(body, feeds, weights=None, *, opset=21, outputs=("y",), sizes=False, functions=""):
    """`body` is in ONNX's text syntax. With `sizes`, every extent of the inputs is a run-time size."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    model = onnx.parser.parse_model(f"{header} test () => () {{ {body} }} {functions}")
    for name, each in feeds.items():
        shape = [f"{name}{n}" for n in range(each.ndim)] if sizes else each.shape
        model.graph.input.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(each.dtype), shape)
        )
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(each), name) for name, each in (weights or {}).items()
    )
    return model


def assert_close(got, want, steps=0):
    """Integers may be `steps` apart, where a float was rounded."""
    for ours, theirs in zip(got, map(np.asarray, want), strict=True):
        assert type(ours) is np.ndarray and (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        tolerance = 2e-5 * np.abs(theirs).max(initial=0) if theirs.dtype.kind == "f" else steps
        np.testing.assert_allclose(ours.astype(float), theirs.astype(float), rtol=0, atol=tolerance)


def compiled(body, feeds, weights=None, *, steps=0, target=None, **options):
    """A strict session, which has given the reference's outputs."""
    model = model_of(body, feeds, weights, **options)
    session = InferenceSession(model, strict=True, target=target)
    assert_close(session.run(None, feeds), ReferenceEvaluator(model).run(None, feeds), steps)
    return session
