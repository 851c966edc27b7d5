"""The records that Python code fills in and generated code reads."""

import struct

BYTE, INT, WORD, POINTER = "b", "i", "q", "P"


def padding(size: int) -> str:
    return f"{size}x"


class Layout:
    """A C struct. Fields have the format codes of the `struct` module."""

    def __init__(self, **fields: str) -> None:
        self.fields = fields
        self._struct = struct.Struct("".join(fields.values()))
        self.size = self._struct.size

    def offset(self, name: str) -> int:
        codes = list(self.fields.values())[: list(self.fields).index(name) + 1]
        return struct.calcsize("".join(codes)) - struct.calcsize(codes[-1])

    def pack(self, **values: int) -> bytes:
        """Fields that are left out are zero."""
        assert values.keys() <= self.fields.keys()
        return self._struct.pack(*(values.get(name, 0) for name in self.fields))


SETTINGS = Layout(default_threads=WORD, pool_limit=WORD, use_huge_pages=WORD)
