"""The arrays that a library carries: weights, globals, and what is packed or folded from them."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusile.exporting.run_time import spelled_global
from fusile.lowlevel.assemble import Effort, object_code
from fusile.lowlevel.code import Code, Value
from fusile.lowlevel.machines import Machine

_SYMBOL, _ALIGNMENT = "fusile_data", 64
_MARK = b"Data of a library, from here on."  # by which the block is found in its object file
MOST_BYTES = 2000 << 20  # code must reach past the data with 32-bit offsets


class Data:
    """One block of bytes for all the arrays. Those with equal contents are kept once."""

    def __init__(self) -> None:
        self.size = _ALIGNMENT
        self._pieces: dict[bytes, tuple[int, NDArray[np.uint8]]] = {}

    def address(self, code: Code, array: NDArray[Any]) -> Value:
        """Adds an array to the block, and gives the address that its first element will have."""
        start = spelled_global(code, _SYMBOL, "@ = external hidden global i8")
        if not array.size:
            return start
        low, high = np.lib.array_utils.byte_bounds(array)
        lowest = array[(*(slice(-1, None) if step < 0 else slice(1) for step in array.strides), ...)]
        memory = np.lib.stride_tricks.as_strided(lowest.reshape(1).view(np.uint8), (high - low,), (1,))
        key = hashlib.sha256(memory.data).digest()
        if key not in self._pieces:
            self._pieces[key] = self.size, memory
            self.size += memory.size + -memory.size % _ALIGNMENT
        return start.at(self._pieces[key][0] + array.ctypes.data - low)

    def image(self, machine: Machine) -> bytes:
        """The block's object file. LLVM is slow to parse data, so it emits zeros, which are overwritten."""
        mark, room = f"[{len(_MARK)} x i8]", f"[{self.size - len(_MARK)} x i8]"
        contents = f'{{{mark}, {room}}} {{{mark} c"{_MARK.decode()}", {room} zeroinitializer}}'
        image = bytearray(
            object_code(f"@{_SYMBOL} = constant {contents}, align {_ALIGNMENT}", machine, Effort.LEAST)
        )
        start = image.index(_MARK)
        for offset, memory in self._pieces.values():
            image[start + offset : start + offset + memory.size] = memory.data
        return bytes(image)
