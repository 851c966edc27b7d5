"""ONNX's back-end interface, for its test suite and for tools that are written against it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from fusile.errors import ModelError
from fusile.onnx.session import InferenceSession

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_OPTIONS = "strict", "target", "threads", "profile"


class _Prepared(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        if not isinstance(inputs, Mapping):
            names, given = [each.name for each in self.session.get_inputs()], inputs
            given = [given] if isinstance(given, np.ndarray) else given
            if len(given) > len(names):
                raise ModelError(f"the model takes {len(names)} inputs, not {len(given)}")
            inputs = dict(zip(names, given))
        outputs = base.namedtupledict("Outputs", [each.name for each in self.session.get_outputs()])
        return outputs(*self.session.run(None, inputs))


def supports_device(device: str) -> bool:
    """True only for "CPU". To use a GPU, give `prepare` a `target`."""
    return device.partition(":")[0] == "CPU"


def is_compatible(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
    """Whether the device is "CPU". The model is not looked at until `prepare`."""
    return supports_device(device)


def prepare(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> base.BackendRep:
    """Load a model. The result's `run(inputs)` takes a list or a dict, and gives a named tuple of outputs.

    The options `strict`, `target`, `threads` and `profile`, and the errors, are those of `InferenceSession`.
    Other options are ignored. A device other than "CPU" raises `ValueError`.
    """
    if not supports_device(device):
        raise ValueError(f'device is {device!r}; use "CPU", and choose another with `target`')
    return _Prepared(InferenceSession(model, **{name: kwargs[name] for name in _OPTIONS if name in kwargs}))


def run_model(model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
    """Load a model as `prepare` does, run it once on a list or a dict of inputs, and return its outputs."""
    return prepare(model, device, **kwargs).run(inputs)


def run_node(
    node: onnx.NodeProto, inputs: Sequence[Any], device: str = "CPU", outputs_info: Any = None, **kwargs: Any
) -> tuple[Any, ...]:
    """Run one node on a list of inputs, and return its outputs. `opset_version` is the latest by default."""
    feed = dict(zip(filter(None, node.input), map(np.asarray, inputs)))
    described = [
        onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(each.dtype), each.shape)
        for name, each in feed.items()
    ]
    graph = onnx.helper.make_graph(
        [node], "node", described, [onnx.ValueInfoProto(name=name) for name in node.output if name]
    )
    opset = onnx.helper.make_opsetid(node.domain, kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
    return run_model(onnx.helper.make_model(graph, opset_imports=[opset]), feed, device, **kwargs)
