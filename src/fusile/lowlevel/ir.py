"""LLVM IR that is spelled out as it is built, which is several times quicker than `llvmlite.ir`.

Nothing is checked here: LLVM's parser and verifier do that. `code.py` is the way to write it.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.]*")


class Type:
    """There is one object for each type."""

    def __init__(self, text: str, suffix: str = "", width: int = 0, kind: str = "other") -> None:
        self.text, self.width = text, width
        self.suffix = suffix  # how the name of an overloaded intrinsic spells it
        self.is_integer, self.is_float = kind == "integer", kind == "float"
        self.element, self.lanes = self, 1  # a scalar is its own element
        self.count = 1  # of an array's elements

    def __str__(self) -> str:
        return self.text

    __repr__ = __str__


F16, F32, F64 = (
    Type(name, f"f{width}", width, "float") for name, width in (("half", 16), ("float", 32), ("double", 64))
)
PTR, VOID = Type("ptr", "p0"), Type("void")


@functools.cache
def integer(width: int) -> Type:
    return Type(f"i{width}", f"i{width}", width, "integer")


@functools.cache
def vector(element: Type, lanes: int) -> Type:
    """One lane is a plain scalar."""
    if lanes == 1:
        return element
    made = Type(f"<{lanes} x {element}>", f"v{lanes}{element.suffix}")
    made.element, made.lanes = element, int(lanes)
    return made


@functools.cache
def array(element: Type, count: int) -> Type:
    made = Type(f"[{count} x {element}]")
    made.element, made.count = element, int(count)
    return made


def _quoted(text: str) -> str:
    spelled = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02x}" for byte in text.encode()
    )
    return f'"{"".join(spelled)}"'


def _symbol(name: str) -> str:
    return "@" + (name if _PLAIN_NAME.fullmatch(name) else _quoted(name))


class Operand:
    """`reference` is what stands for it in an instruction."""

    __slots__ = ("reference", "type")
    type: Type
    reference: str

    def __str__(self) -> str:
        return f"{self.type.text} {self.reference}"


class Constant(Operand):
    __slots__ = ("number",)

    def __init__(self, type: Type, reference: str, number: int | float | None = None) -> None:
        self.type, self.reference, self.number = type, reference, number


class Argument(Operand):
    __slots__ = ("attributes",)

    def __init__(self, type: Type, reference: str) -> None:
        self.type, self.reference, self.attributes = type, reference, list[str]()


class Instruction(Operand):
    """`text` follows the opcode. `operands` and `detail` are for code that reads the IR back.

    `detail` is a comparison's relation, a call's callee, the type of what is allocated or stepped over, or
    the blocks that a branch goes to or a phi comes from.
    """

    __slots__ = ("detail", "opcode", "operands", "text")

    def __init__(
        self, type: Type, reference: str, opcode: str, text: str, operands: Sequence[Operand], detail: object
    ) -> None:
        self.type, self.reference, self.opcode, self.text = type, reference, opcode, text
        self.operands, self.detail = operands, detail

    def add_flags(self, flags: str) -> None:
        self.text = f"{flags} {self.text}"

    def annotate(self, kind: str, metadata: str) -> None:
        self.text += f", !{kind} {metadata}"

    def add_incoming(self, value: Operand, block: Block) -> None:
        """For a phi."""
        assert isinstance(self.operands, list) and isinstance(self.detail, list)
        self.text += f"{',' if self.operands else ''} [{value.reference}, %{block.label}]"
        self.operands.append(value)
        self.detail.append(block)


class Block:
    __slots__ = ("instructions", "is_terminated", "label")

    def __init__(self, label: str) -> None:
        self.label, self.instructions, self.is_terminated = label, list[Instruction](), False


class Function:
    """Without blocks, it is a declaration."""

    def __init__(self, name: str, result: Type, parameters: Sequence[Type]) -> None:
        self.name, self.reference, self.result = name, _symbol(name), result
        self.arguments = [Argument(kind, f"%a{number}") for number, kind in enumerate(parameters)]
        self.blocks: list[Block] = []
        self.attributes: set[str] = set()
        self.linkage = self.calling_convention = ""
        self.names = 0  # given to values and blocks so far

    def add_block(self) -> Block:
        self.names += 1
        self.blocks.append(block := Block(f"b{self.names}"))
        return block

    def __str__(self) -> str:
        parameters = (" ".join([each.type.text, *each.attributes, each.reference]) for each in self.arguments)
        words = [
            "define" if self.blocks else "declare",
            self.linkage,
            self.calling_convention,
            self.result.text,
        ]
        words += [f"{self.reference}({', '.join(parameters)})", *sorted(self.attributes)]
        lines = [" ".join(filter(None, words))]
        if self.blocks:
            lines.append("{")
            for block in self.blocks:
                lines.append(f"{block.label}:")
                lines += [
                    f"  {each.opcode} {each.text}"
                    if each.type is VOID
                    else f"  {each.reference} = {each.opcode} {each.text}"
                    for each in block.instructions
                ]
            lines.append("}")
        return "\n".join(lines)


class Bytes(Operand):
    """A global variable. It starts as zeros, except in a GPU's address spaces."""

    __slots__ = ("size", "text")

    def __init__(self, name: str, size: int, align: int, *, exported: bool = False, space: int = 0) -> None:
        self.type = Type(f"ptr addrspace({space})") if space else PTR
        self.reference, self.size = _symbol(name), size
        where, initial = (f"addrspace({space}) ", "undef") if space else ("", "zeroinitializer")
        linkage = "" if exported else "internal "
        self.text = f"{self.reference} = {linkage}{where}global [{size} x i8] {initial}, align {align}"


class Slot(Bytes):
    """A global variable that the linker fills with an address, and the optimiser does not see through."""

    __slots__ = ()

    def __init__(self, name: str, target: Function) -> None:
        super().__init__(name, 8, 8)
        self.text = f"{self.reference} = private externally_initialized constant ptr {target.reference}"


class Module:
    def __init__(self) -> None:
        self.globals: dict[str, Function | Bytes] = {}
        self._metadata: dict[str, str] = {}

    def metadata(self, *items: str) -> str:
        """The name of the node with these items, each of which is spelled out."""
        return self._metadata.setdefault(", ".join(items), f"!{len(self._metadata)}")

    def label(self, text: str) -> str:
        """An item of metadata."""
        return f"!{_quoted(text)}"

    def __str__(self) -> str:
        parts = [each.text if isinstance(each, Bytes) else str(each) for each in self.globals.values()]
        return "\n\n".join(
            [*parts, "".join(f"{name} = !{{{items}}}\n" for items, name in self._metadata.items())]
        )
