"""Loads the code of a program for a device, and runs it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fusile.runtime.compiling import compiling
from fusile.runtime.devices.kernels import DeviceCode, KernelCode, Variant, load_kernel
from fusile.runtime.devices.mirrors import Allocator
from fusile.runtime.devices.queues import Queue
from fusile.runtime.kernel_calls import load_kernels
from fusile.targets.reference.namespace import NAMES

CODE_NAME = "<fusile device program>"


def _emit(code: KernelCode, number: int, variant: Variant) -> str:
    with compiling():
        from fusile.targets.gpu.linking import emit_variant

        return emit_variant(code, number, variant)


class DeviceProgram:
    def __init__(self, code: DeviceCode, threads: int) -> None:
        kernels = {each.name: load_kernel(each, _emit) for each in code.on_device}
        namespace = {
            **NAMES,
            **code.constants,
            **kernels,
            **load_kernels(code.objects, code.on_host, threads),
        }
        exec(compile(code.text, CODE_NAME, "exec"), namespace)
        self.positions = code.positions
        self._main = np.errstate(all="ignore")(namespace["main"])

    def __call__(self, inputs: Sequence[Any], queue: Queue) -> tuple[int, tuple[Any, ...]]:
        """The status and the results, as in `targets/python_host.py`."""
        outcome: tuple[int, tuple[Any, ...]] = self._main(inputs, queue, Allocator(queue))
        return outcome
