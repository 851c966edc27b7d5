"""A loaded model."""

from __future__ import annotations

import os
import traceback
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx

from fusile.errors import CompileError, ModelError
from fusile.frontends.onnx import reading
from fusile.frontends.onnx.translating import inputs_of, translate
from fusile.jit import jit
from fusile.onnx.arguments import ModelMetadata, NodeArg, checked
from fusile.onnx.settings import CPU_PROVIDER

if TYPE_CHECKING:
    from fusile.explain.pages.explanation import Explanation


class InferenceSession:
    """Reads a model from a path, from bytes or from a `ModelProto`. Its first run compiles it.

    strict: raise `CompileError` rather than let `onnx.reference` or NumPy run any node.
    target, threads, profile: as for `fusile.jit`.
    sess_options, providers, provider_options: ONNX Runtime's. Only `intra_op_num_threads` has an effect.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes | onnx.ModelProto,
        sess_options: Any = None,
        providers: Any = None,
        provider_options: Any = None,
        *,
        strict: bool = False,
        target: str | None = None,
        threads: int | None = None,
        profile: bool = False,
    ) -> None:
        strict = strict or sess_options is True  # as the second argument
        threads = threads or getattr(sess_options, "intra_op_num_threads", None) or None
        model = reading.read(path_or_bytes)
        self._inputs = [NodeArg.of(each) for each in inputs_of(model.proto.graph)]
        self._outputs = [NodeArg.of(each) for each in model.proto.graph.output]
        self._metadata = ModelMetadata.of(model.proto)
        try:
            self._translation = translate(model, strict=strict)
        finally:
            if model.files is not None:
                model.files.close()
        self._providers = ["CUDAExecutionProvider"] * (target or "").startswith("cuda") + [CPU_PROVIDER]
        self._compiled = jit(
            self._translation.function, strict=strict, target=target, threads=threads, profile=profile
        )

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs)

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None
    ) -> list[Any]:
        """The outputs of these names, or all. Any number of threads may call this at once."""
        places = {each.name: place for place, each in enumerate(self._outputs)}
        for name in output_names or ():
            if name not in places:
                raise ModelError(f"the model has no output {name!r}; choose from {list(places)}")
        arguments = self._arguments(input_feed)
        try:
            with np.errstate(all="ignore"):
                results = self._compiled(*arguments)
        except CompileError as error:
            raise self._at_node(error) from None
        except Exception as error:
            if (node := self._failed_node(error)) is None:
                raise
            if isinstance(error, MemoryError):
                raise MemoryError(f"node {node}: there is not enough memory") from error
            raise ModelError(f"node {node}: {error}") from error
        return [results[places[name]] for name in output_names] if output_names else list(results)

    def explain(self, input_feed: Mapping[str, Any]) -> Explanation:
        """For each node: which kernel runs it, or that `onnx.reference` does. Runs nothing."""
        return self._compiled.explain(*self._arguments(input_feed))

    def ir(self, input_feed: Mapping[str, Any], stage: str = "fuse") -> str:
        """The program for these inputs after a stage of the compiler, as text. Runs nothing."""
        return self._compiled.ir(*self._arguments(input_feed), stage=stage)

    def _arguments(self, feed: Mapping[str, Any]) -> list[Any]:
        names = [each.name for each in self._inputs]
        for name in feed:
            if name not in names:
                raise ModelError(f"the model has no input {name!r}; it takes {names}")
        for each in self._inputs:
            if each.name not in feed and not each.type.startswith("optional"):
                raise ModelError(f"the input {each.name!r} is missing")
        arrays = [checked(each, feed.get(each.name)) for each in self._inputs]
        return arrays + [tuple(np.ravel(arrays[place]).tolist()) for place in self._translation.listed]

    def _failed_node(self, error: Exception) -> str | None:
        filename, nodes = self._translation.function.__code__.co_filename, self._translation.nodes
        frames = traceback.walk_tb(error.__traceback__)
        return next(
            (nodes[line] for frame, line in frames if frame.f_code.co_filename == filename and line in nodes),
            None,
        )

    def _at_node(self, error: CompileError) -> CompileError:
        filename = self._translation.function.__code__.co_filename
        line, _, reason = str(error).removeprefix(f"{filename}:").partition(": ")
        node = self._translation.nodes.get(int(line)) if line.isdecimal() else None
        return error if node is None else CompileError(f"node {node} does not compile: {reason}")
