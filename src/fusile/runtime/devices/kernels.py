"""A device kernel at run time: a plan in Python, and the variants of its launches, compiled as they occur."""

import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fusile.errors import Position
from fusile.lowlevel.gpus import Gpu
from fusile.runtime import cache
from fusile.runtime.devices.queues import Block, Queue

Variant: TypeAlias = tuple[int, ...]


class KernelCode(NamedTuple):
    name: str
    text: str  # its scheduled IR
    plan: str
    threads: tuple[int, ...]  # in a block of each launch
    gpu: Gpu

    def image(self, number: int, variant: Variant, build: Callable[[], str]) -> bytes:
        """The PTX or the OpenCL C of one launch."""
        key = cache.key("device kernel", self.text, self.gpu.identity, repr((number, *map(int, variant))))
        return cache.remember(key, lambda: build().encode())


class DeviceCode(NamedTuple):
    """A whole program, as plain data."""

    text: str  # the host program
    constants: dict[str, Any]
    positions: tuple[Position | None, ...]  # of each of its lines
    on_device: tuple[KernelCode, ...]
    on_host: tuple[str, ...]
    objects: tuple[bytes, ...]  # the machine code of those


def _words(number: np.generic | int) -> tuple[int, ...]:
    if isinstance(number, int):
        return (number,)
    data = number.tobytes().ljust(8, b"\0")
    return struct.unpack(f"{len(data) // 8}q", data)


def load_plan(source: str, launch: Callable[..., None]) -> Callable[..., None]:
    namespace: dict[str, Any] = {"launch": launch, "words": _words}
    exec(compile(source, "<fusile launch>", "exec"), namespace)
    plan: Callable[..., None] = namespace["plan"]
    return plan


def load_kernel(code: KernelCode, emit: Callable[[KernelCode, int, Variant], str]) -> Callable[..., None]:
    """`emit` is the compiler, which is only needed for a variant that is not in the cache."""
    loaded: dict[Any, Any] = {}

    def launch(
        queue: Queue,
        number: int,
        variant: Variant,
        memory: Sequence[Block],
        words: Sequence[int],
        blocks: int,
    ) -> None:
        if (kernel := loaded.get(key := (queue.device, number, variant))) is None:
            image = code.image(number, variant, lambda: emit(code, number, variant))
            details = f"{code.name}_{number}", code.threads[number], len(memory) + len(words)
            kernel = loaded[key] = queue.device.load(image, *details)
        queue.launch(kernel, blocks, memory, words)

    return load_plan(code.plan, launch)
