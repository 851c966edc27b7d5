"""`InferenceSession`: a loaded model."""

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
    """An ONNX model that is ready to `run`. The first run compiles it, or loads its code from the disk cache.

    path_or_bytes: the model, as a path, bytes or a `ModelProto`. One with external data needs its path.
    sess_options, providers, provider_options: ONNX Runtime's. Only `intra_op_num_threads` has an effect.
    strict: raise `CompileError` rather than let `onnx.reference` or NumPy run any node.
    target: "cpu", which is the default, "cuda", "opencl", or any other that `fusile.jit` takes.
    threads: the most threads to use; by default `FUSILE_NUM_THREADS`, or all that the process may use.
    profile: time each kernel in every run, for `explain` to show.

    Raises `ModelError` if the model is invalid or has an operator that ONNX does not define, and `OSError` if
    its file cannot be read.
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
        strict = strict or sess_options is True  # `InferenceSession(model, True)` means `strict=True`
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
        """The `name`, `type` and `shape` of each input. Initializers are constants, and are left out."""
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        """The `name`, `type` and `shape` of each output, in the order in which `run` gives them."""
        return list(self._outputs)

    def get_modelmeta(self) -> ModelMetadata:
        """The model's names, descriptions, version and `custom_metadata_map`."""
        return self._metadata

    def get_providers(self) -> list[str]:
        """ONNX Runtime's names for where it runs: the CPU's provider, after CUDA's if that is the target."""
        return list(self._providers)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None
    ) -> list[Any]:
        """Run the model, and return a list of its outputs. Any number of threads may call this at once.

        output_names: the outputs to return, in this order; or None for all.
        input_feed: a value for each input, by name. An array must have its dtype; a list is converted.
        run_options: ONNX Runtime's. It has no effect.

        Raises `ModelError` for an unknown name, a missing or misshapen input, or a node that fails, and under
        `strict=True` `CompileError` for a node that does not compile.
        """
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
        """Say what would run each node for these inputs: a kernel, or `onnx.reference`. Runs nothing.

        Returns a string, whose `save(path)` writes it as an HTML page. Bad inputs raise as in `run`.
        """
        return self._compiled.explain(*self._arguments(input_feed))

    def ir(self, input_feed: Mapping[str, Any], stage: str = "fuse") -> str:
        """Return the program for these inputs as text, after one stage of the compiler. Runs nothing.

        The stages are those of `fusile.jit(f).ir`, from "parse" to "asm". Bad inputs raise as in `run`.
        """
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
