"""Write LLVM IR with Python's operators and `with` blocks.

Integer operators are signed and wrap. Float operators are exact IEEE operations, never contracted.
A Python number takes the type of the other operand, in every lane.
"""

from __future__ import annotations

import functools
import struct
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from fusile.lowlevel import ir
from fusile.lowlevel.ir import F16 as F16
from fusile.lowlevel.ir import F32 as F32
from fusile.lowlevel.ir import F64 as F64
from fusile.lowlevel.ir import PTR as PTR
from fusile.lowlevel.ir import VOID as VOID
from fusile.lowlevel.ir import Type as Type
from fusile.lowlevel.ir import integer as integer
from fusile.lowlevel.ir import vector as vector

Operand: TypeAlias = "Value | int | float"

I1, I8, I16, I32, I64 = map(integer, (1, 8, 16, 32, 64))

_RELATIONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


def suffix(type: Type) -> str:
    """The type as the name of an overloaded intrinsic spells it."""
    return type.suffix


def _literal(element: Type, number: int | float) -> str:
    if element == PTR:
        return "null"
    if element.is_integer:
        half = 1 << (element.width - 1)
        return str((int(number) + half) % (2 * half) - half)
    if element == F32:
        (number,) = struct.unpack("f", struct.pack("f", number))
    return "0x" + struct.pack(">d", number).hex()


def _constant(type: Type, number: int | float) -> ir.Constant:
    text = _literal(type.element, number)
    return ir.Constant(type, text if type.lanes == 1 else f"splat ({type.element} {text})", number)


_whole_constant = functools.lru_cache(maxsize=1024)(_constant)  # not for floats, as -0.0 equals 0.0


class Value:
    """An SSA value of the function that `code` is writing."""

    __slots__ = ("code", "raw")

    def __init__(self, code: Code, raw: ir.Operand) -> None:
        self.code, self.raw = code, raw

    @property
    def type(self) -> Type:
        return self.raw.type

    @property
    def element(self) -> Type:
        return self.raw.type.element

    @property
    def lanes(self) -> int:
        return self.raw.type.lanes

    @property
    def is_float(self) -> bool:
        return self.raw.type.element.is_float

    @property
    def known(self) -> int | float | None:
        """The number that `Code.const` was given, if that is where this value comes from."""
        return self.raw.number if isinstance(self.raw, ir.Constant) else None

    def like(self, other: Operand) -> Value:
        return other if isinstance(other, Value) else self.code.const(self.raw.type, other)

    def op(self, instruction: str, other: Operand, flags: str = "") -> Value:
        """Any binary instruction, such as "udiv" or "lshr", with such flags as "nsw"."""
        left, right = self.raw, self._same_type(other)
        text = f"{left.type.text} {left.reference}, {right.reference}"
        return self.code.emit(left.type, instruction, f"{flags} {text}" if flags else text, (left, right))

    def _same_type(self, other: Operand) -> ir.Operand:
        raw = self.like(other).raw
        assert raw.type is self.raw.type, f"the types {self.type} and {raw.type} differ"
        return raw

    def __add__(self, other: Operand) -> Value:
        return self.op("fadd" if self.is_float else "add", other)

    def __sub__(self, other: Operand) -> Value:
        return self.op("fsub" if self.is_float else "sub", other)

    def __mul__(self, other: Operand) -> Value:
        return self.op("fmul" if self.is_float else "mul", other)

    def __truediv__(self, other: Operand) -> Value:
        """Integers truncate, as in C."""
        return self.op("fdiv" if self.is_float else "sdiv", other)

    def __and__(self, other: Operand) -> Value:
        return self.op("and", other)

    def __or__(self, other: Operand) -> Value:
        return self.op("or", other)

    def __xor__(self, other: Operand) -> Value:
        return self.op("xor", other)

    def __lshift__(self, other: Operand) -> Value:
        return self.op("shl", other)

    def __rshift__(self, other: Operand) -> Value:
        return self.op("ashr", other)

    def __radd__(self, other: float) -> Value:
        return self.like(other) + self

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __rmul__(self, other: float) -> Value:
        return self.like(other) * self

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __neg__(self) -> Value:
        return self.code.emit(self.type, "fneg", str(self.raw), (self.raw,)) if self.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def compare(self, relation: str, other: Operand, *, unsigned: bool = False) -> Value:
        """As in Python, only "!=" holds for a NaN."""
        left, right, name = self.raw, self._same_type(other), _RELATIONS[relation]
        if is_float := self.is_float:
            name = ("u" if name == "ne" else "o") + name
        elif name not in ("eq", "ne"):
            name = ("u" if unsigned else "s") + name
        text, opcode = (
            f"{name} {left.type.text} {left.reference}, {right.reference}",
            "fcmp" if is_float else "icmp",
        )
        return self.code.emit(vector(I1, left.type.lanes), opcode, text, (left, right), name)

    def __lt__(self, other: Operand) -> Value:
        return self.compare("<", other)

    def __le__(self, other: Operand) -> Value:
        return self.compare("<=", other)

    def __gt__(self, other: Operand) -> Value:
        return self.compare(">", other)

    def __ge__(self, other: Operand) -> Value:
        return self.compare(">=", other)

    def eq(self, other: Operand) -> Value:
        return self.compare("==", other)

    def ne(self, other: Operand) -> Value:
        return self.compare("!=", other)

    def __bool__(self) -> bool:
        raise TypeError("this value is only known when the generated code runs")

    def select(self, if_true: Operand, if_false: Operand) -> Value:
        model = if_true if isinstance(if_true, Value) else if_false
        assert isinstance(model, Value), "one side must give the type"
        return self._instruction(model.type, "select", model.like(if_true), model.like(if_false))

    def _instruction(self, result: Type, opcode: str, *others: Value) -> Value:
        operands = [self.raw, *(each.raw for each in others)]
        return self.code.emit(result, opcode, ", ".join(map(str, operands)), operands)

    def min(self, other: Operand) -> Value:
        return (self < other).select(self, other)

    def max(self, other: Operand) -> Value:
        return (self > other).select(self, other)

    def cast(self, instruction: str, element: Type) -> Value:
        """Convert each lane with "sext", "trunc", "sitofp", "bitcast" or the like."""
        return self._converted(instruction, vector(element, self.lanes))

    def reinterpret(self, type: Type) -> Value:
        """The same bits, in any number of lanes."""
        return self._converted("bitcast", type)

    def _converted(self, opcode: str, type: Type) -> Value:
        raw = self.raw
        if raw.type is type:
            return self
        return self.code.emit(type, opcode, f"{raw.type.text} {raw.reference} to {type.text}", (raw,))

    def intrinsic(self, name: str, *others: Operand) -> Value:
        """Call an intrinsic whose operands and result all have this type, such as "fma" or "sqrt"."""
        return self.code.call(f"llvm.{name}.{suffix(self.type)}", self.type, self, *map(self.like, others))

    def splat(self, lanes: int) -> Value:
        if self.lanes == lanes:
            return self
        return self.code.undefined(vector(self.type, lanes)).with_lane(0, self).shuffle([0] * lanes)

    def lane(self, index: Value | int) -> Value:
        if self.lanes == 1:
            return self
        return self._instruction(self.element, "extractelement", self.code.word(index))

    def with_lane(self, index: Value | int, value: Value) -> Value:
        if self.lanes == 1:
            return value
        return self._instruction(self.type, "insertelement", value, self.code.word(index))

    def shuffle(self, lanes: Sequence[int], other: Value | None = None) -> Value:
        """Pick lanes of this vector, followed by those of `other`."""
        if len(lanes) == 1:
            return (
                self.lane(lanes[0])
                if other is None or lanes[0] < self.lanes
                else other.lane(lanes[0] - self.lanes)
            )
        second = self.code.undefined(self.type) if other is None else other
        if self.lanes == 1:  # LLVM shuffles only vectors
            return self.splat(2).with_lane(1, second).shuffle(lanes)
        kind = vector(I32, len(lanes))
        picks = f"<i32 {', i32 '.join(map(str, lanes))}>" if any(lanes) else "zeroinitializer"
        mask = Value(self.code, ir.Constant(kind, picks))
        return self._instruction(vector(self.element, len(lanes)), "shufflevector", second, mask)

    def any(self) -> Value:
        """Whether a lane of this mask is set."""
        if self.lanes == 1:
            return self
        return self.code.call(f"llvm.vector.reduce.or.{suffix(self.type)}", I1, self)

    def at(self, index: Value | int, element: Type = I8) -> Value:
        """This pointer, moved by `index` elements."""
        raw, offset = self.raw, self.code.word(index).raw
        text = f"{element.text}, {raw.type.text} {raw.reference}, {offset.type.text} {offset.reference}"
        return self.code.emit(raw.type, "getelementptr", text, (raw, offset), element)

    def load(self, type: Type, align: int | None = None) -> Value:
        text = f"{type.text}, ptr {self.raw.reference}"
        return self.code.emit(type, "load", f"{text}, align {align}" if align else text, (self.raw,))

    def store(self, value: Value, align: int | None = None) -> None:
        raw = value.raw
        text = f"{raw.type.text} {raw.reference}, ptr {self.raw.reference}"
        self.code.emit(VOID, "store", f"{text}, align {align}" if align else text, (raw, self.raw))


class Variable:
    """A mutable local. LLVM turns it into SSA form."""

    def __init__(self, code: Code, type: Type) -> None:
        self.address, self.type = code.stack(type), type

    def get(self) -> Value:
        return self.address.load(self.type)

    def set(self, value: Operand) -> None:
        self.address.store(value if isinstance(value, Value) else self.address.code.const(self.type, value))


class Code:
    """A function under construction."""

    def __init__(
        self, module: ir.Module, name: str, result: Type, parameters: Sequence[Type], *, exported: bool = True
    ) -> None:
        self.module = module
        self.function = declare(module, name, result, parameters)
        self.function.attributes.add("nounwind")
        if sys.platform == "linux":
            self.function.attributes.add("uwtable")  # for a debugger's backtraces
        if not exported:
            self.function.linkage = "internal"
        self._locals = self.current = self.block()  # `current` is where instructions go
        self.continue_at(self.block())
        self.arguments = [Value(self, argument) for argument in self.function.arguments]

    def emit(
        self, type: Type, opcode: str, text: str, operands: Sequence[ir.Operand] = (), detail: object = None
    ) -> Value:
        """Any instruction; see `ir.Instruction`."""
        function = self.function
        function.names += 1
        instruction = ir.Instruction(type, f"%v{function.names}", opcode, text, operands, detail)
        self.current.instructions.append(instruction)
        return Value(self, instruction)

    @property
    def last(self) -> ir.Instruction:
        return self.current.instructions[-1]

    def const(self, type: Type, number: int | float) -> Value:
        return Value(self, (_whole_constant if number.__class__ is int else _constant)(type, number))

    def constants(self, element: Type, numbers: Sequence[int | float]) -> Value:
        """A vector with a number of its own in each lane."""
        if len(numbers) == 1:
            return self.const(element, numbers[0])
        lanes = ", ".join(f"{element} {_literal(element, number)}" for number in numbers)
        return Value(self, ir.Constant(vector(element, len(numbers)), f"<{lanes}>"))

    def word(self, number: Value | int) -> Value:
        return number if isinstance(number, Value) else self.const(I64, number)

    def undefined(self, type: Type) -> Value:
        return Value(self, ir.Constant(type, "undef"))

    def address_of(self, symbol: ir.Function | ir.Bytes) -> Value:
        """A function or global variable of this module, as a plain pointer."""
        if sys.platform == "win32" and isinstance(symbol, ir.Function) and not symbol.blocks:
            # For Windows, LLVM takes every symbol to lie within 2 GB. Only calls get a stub from the linker.
            name = f"address.{symbol.name}"
            slot = self.module.globals.setdefault(name, ir.Slot(name, symbol))
            return self.address_of(slot).load(PTR)
        return Value(self, ir.Constant(PTR, symbol.reference))

    def stack(self, type: Type, count: int = 1, align: int | None = None) -> Value:
        """Memory that lasts until the function returns."""
        held = type if count == 1 else ir.array(type, count)
        slot = self.emit(PTR, "alloca", f"{held}, align {align}" if align else held.text, (), held)
        self._locals.instructions.insert(-1, self.current.instructions.pop())
        return slot

    def variable(self, initial: Value) -> Variable:
        variable = Variable(self, initial.type)
        variable.set(initial)
        return variable

    def call(self, name: str, result: Type, *arguments: Value) -> Value:
        """Call a function by name, declaring it if need be."""
        callee = self.module.globals.get(name) or declare(
            self.module, name, result, [argument.type for argument in arguments]
        )
        assert isinstance(callee, ir.Function)
        # LLVM would take a call of other types for a cast of the function.
        assert [each.type for each in callee.arguments] == [each.raw.type for each in arguments], name
        return self._call(callee.reference, callee.result, arguments, name)

    def call_pointer(self, pointer: Value, result: Type, *arguments: Value) -> Value:
        return self._call(pointer.raw.reference, result, arguments, None)

    def call_c(
        self, pointer: Value, result: Type, arguments: Sequence[tuple[Value, bool]], dots: bool
    ) -> Value:
        """Each argument comes with whether it is signed. `dots` is for a callee that may be variadic."""
        if dots:  # for Windows, LLVM would not extend them
            arguments = [
                (each.cast("sext" if signed else "zext", I32) if each.type in (I1, I8, I16) else each, signed)
                for each, signed in arguments
            ]
        passed = [
            f"{each.type} {'signext' if is_signed else 'zeroext'} {each.raw.reference}"
            if each.type in (I1, I8, I16)
            else str(each.raw)
            for each, is_signed in arguments
        ]
        kind = f"{result} ({''.join(f'{each.type}, ' for each, _ in arguments)}...)" if dots else result
        text = f"{kind} {pointer.raw.reference}({', '.join(passed)})"
        return self.emit(result, "call", text, [each.raw for each, _ in arguments])

    def _call(self, callee: str, result: Type, arguments: Sequence[Value], name: str | None) -> Value:
        operands = [argument.raw for argument in arguments]
        passed = ", ".join([f"{each.type.text} {each.reference}" for each in operands])
        return self.emit(result, "call", f"{result.text} {callee}({passed})", operands, name)

    def phi(self, type: Type, *arrivals: tuple[Value, ir.Block]) -> Value:
        """The value that comes from whichever of these blocks led here."""
        merged = self.emit(type, "phi", type.text, [], [])
        for value, block in arrivals:
            self.last.add_incoming(value.raw, block)
        return merged

    def _end(self, opcode: str, text: str, operands: Sequence[ir.Operand] = (), *targets: ir.Block) -> None:
        assert not self.current.is_terminated
        self.emit(VOID, opcode, text, operands, targets)
        self.current.is_terminated = True

    def ret(self, value: Operand | None = None) -> None:
        if value is None:
            self._end("ret", "void")
        else:
            raw = (value if isinstance(value, Value) else self.const(self.function.result, value)).raw
            self._end("ret", str(raw), (raw,))

    def unreachable(self) -> None:
        self._end("unreachable", "")

    def block(self) -> ir.Block:
        return self.function.add_block()

    def jump(self, block: ir.Block) -> None:
        """Does nothing where the code has already returned or jumped."""
        if not self.current.is_terminated:
            self._end("br", f"label %{block.label}", (), block)

    def branch(
        self,
        condition: Value,
        then: ir.Block,
        otherwise: ir.Block,
        likely: bool | None = None,
        odds: int = 2000,
    ) -> None:
        text = f"i1 {condition.raw.reference}, label %{then.label}, label %{otherwise.label}"
        self._end("br", text, (condition.raw,), then, otherwise)
        if likely is not None:
            weights = f"i32 {odds}, i32 1" if likely else f"i32 1, i32 {odds}"
            self.last.annotate("prof", self.module.metadata('!"branch_weights"', weights))

    def continue_at(self, block: ir.Block) -> None:
        self.jump(block)
        self.current = block

    @contextmanager
    def when(self, condition: Value, likely: bool | None = None) -> Iterator[None]:
        body, after = self.block(), self.block()
        self.branch(condition, body, after, likely)
        self.current = body
        yield
        self.continue_at(after)

    @contextmanager
    def either(self, condition: Value, likely: bool | None = None) -> Iterator[tuple[Any, Any]]:
        """`with code.either(c) as (then, otherwise):`, followed by `with then:` and `with otherwise:`."""
        then, otherwise, after = self.block(), self.block(), self.block()
        self.branch(condition, then, otherwise, likely, odds=99)
        yield self._side(then, after), self._side(otherwise, after)
        self.current = after

    @contextmanager
    def _side(self, block: ir.Block, after: ir.Block) -> Iterator[None]:
        self.current = block
        yield
        self.jump(after)

    @contextmanager
    def forever(self) -> Iterator[ir.Block]:
        """Repeat the body. Yields the block after the loop, for `jump`."""
        head, after = self.block(), self.block()
        self.continue_at(head)
        yield after
        self.jump(head)
        self.current = after

    @contextmanager
    def range(self, start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
        """An upward loop, tested at the bottom."""
        start, stop = self.word(start), self.word(stop)
        before, body, after = self.current, self.block(), self.block()
        self.branch(start < stop, body, after)
        self.current = body
        counter, phi = self.phi(I64, (start, before)), self.last
        yield counter
        if not self.current.is_terminated:
            following = counter.op("add", step, "nsw")
            phi.add_incoming(following.raw, self.current)
            self.branch(following < stop, body, after)
        self.current = after


def new_module() -> ir.Module:
    return ir.Module()


def declare(module: ir.Module, name: str, result: Type, parameters: Sequence[Type]) -> ir.Function:
    function = module.globals.get(name) or module.globals.setdefault(
        name, ir.Function(name, result, parameters)
    )
    assert isinstance(function, ir.Function)
    return function
