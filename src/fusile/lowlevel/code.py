"""Write LLVM IR with Python's operators and `with` blocks, on top of `llvmlite.ir`.

Integer operators are signed and wrap. Float operators are exact IEEE operations, never contracted.
A Python number takes the type of the other operand, in every lane.
"""

from __future__ import annotations

import struct
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from llvmlite import ir

Type: TypeAlias = Any  # an llvmlite.ir type; the library has no annotations
Operand: TypeAlias = "Value | int | float"

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
F32, F64, PTR, VOID = ir.FloatType(), ir.DoubleType(), ir.PointerType(), ir.VoidType()


def vector(element: Type, lanes: int) -> Type:
    """One lane is a plain scalar."""
    return element if lanes == 1 else ir.VectorType(element, lanes)


def element_of(type: Type) -> Type:
    return type.element if isinstance(type, ir.VectorType) else type


def lanes_of(type: Type) -> int:
    return int(type.count) if isinstance(type, ir.VectorType) else 1


def suffix(type: Type) -> str:
    """The type as the name of an overloaded intrinsic spells it."""
    element = element_of(type)
    name = "p0" if element == PTR else str(element.intrinsic_name)
    return f"v{type.count}{name}" if isinstance(type, ir.VectorType) else name


def _literal(element: Type, number: int | float) -> str:
    if element == PTR:
        return "null"
    if isinstance(element, ir.IntType):
        half = 1 << (element.width - 1)
        return str((int(number) + half) % (2 * half) - half)
    if element == F32:
        (number,) = struct.unpack("f", struct.pack("f", number))
    return "0x" + struct.pack(">d", number).hex()


class _Text(ir.Value):  # type: ignore[misc]
    """An operand that is already spelled out. llvmlite's constants are slow, and lack `splat`."""

    def __init__(self, type: Type, text: str) -> None:
        self.type, self.text = type, text
        self.function_type: Type = None
        self.number: int | float | None = None

    def get_reference(self) -> str:
        return self.text


class Value:
    """An SSA value of the function that `code` is writing."""

    __slots__ = ("code", "raw")

    def __init__(self, code: Code, raw: Any) -> None:
        self.code, self.raw = code, raw

    @property
    def type(self) -> Type:
        return self.raw.type

    @property
    def element(self) -> Type:
        return element_of(self.raw.type)

    @property
    def lanes(self) -> int:
        return lanes_of(self.raw.type)

    @property
    def is_float(self) -> bool:
        return isinstance(self.element, ir.FloatType | ir.DoubleType | ir.HalfType)

    @property
    def known(self) -> int | float | None:
        """The number that `Code.const` was given, if that is where this value comes from."""
        return self.raw.number if isinstance(self.raw, _Text) else None

    def like(self, other: Operand) -> Value:
        return other if isinstance(other, Value) else self.code.const(self.type, other)

    def op(self, instruction: str, other: Operand) -> Value:
        """Any binary instruction by its `IRBuilder` name, such as "udiv" or "lshr"."""
        return Value(self.code, getattr(self.code.builder, instruction)(self.raw, self.like(other).raw))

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
        return self.op("and_", other)

    def __or__(self, other: Operand) -> Value:
        return self.op("or_", other)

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
        return Value(self.code, self.code.builder.fneg(self.raw)) if self.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def compare(self, relation: str, other: Operand, *, unsigned: bool = False) -> Value:
        """As in Python, only "!=" holds for a NaN."""
        builder = self.code.builder
        if self.is_float:
            instruction = builder.fcmp_unordered if relation == "!=" else builder.fcmp_ordered
        else:
            instruction = builder.icmp_unsigned if unsigned else builder.icmp_signed
        return Value(self.code, instruction(relation, self.raw, self.like(other).raw))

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
        sides = model.like(if_true).raw, model.like(if_false).raw
        return Value(self.code, self.code.builder.select(self.raw, *sides))

    def min(self, other: Operand) -> Value:
        return (self < other).select(self, other)

    def max(self, other: Operand) -> Value:
        return (self > other).select(self, other)

    def cast(self, instruction: str, element: Type) -> Value:
        """Convert each lane with "sext", "trunc", "sitofp", "bitcast" or the like."""
        return Value(
            self.code, getattr(self.code.builder, instruction)(self.raw, vector(element, self.lanes))
        )

    def reinterpret(self, type: Type) -> Value:
        """The same bits, in any number of lanes."""
        return Value(self.code, self.code.builder.bitcast(self.raw, type))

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
        return Value(self.code, self.code.builder.extract_element(self.raw, self.code.word(index).raw))

    def with_lane(self, index: Value | int, value: Value) -> Value:
        if self.lanes == 1:
            return value
        return Value(
            self.code, self.code.builder.insert_element(self.raw, value.raw, self.code.word(index).raw)
        )

    def shuffle(self, lanes: Sequence[int], other: Value | None = None) -> Value:
        """Pick lanes of this vector, followed by those of `other`."""
        if len(lanes) == 1:
            return (
                self.lane(lanes[0])
                if other is None or lanes[0] < self.lanes
                else other.lane(lanes[0] - self.lanes)
            )
        second = self.code.undefined(self.type) if other is None else other
        mask = ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes))
        return Value(self.code, self.code.builder.shuffle_vector(self.raw, second.raw, mask))

    def any(self) -> Value:
        """Whether a lane of this mask is set."""
        if self.lanes == 1:
            return self
        return self.code.call(f"llvm.vector.reduce.or.{suffix(self.type)}", I1, self)

    def at(self, index: Value | int, element: Type = I8) -> Value:
        """This pointer, moved by `index` elements."""
        return Value(
            self.code, self.code.builder.gep(self.raw, [self.code.word(index).raw], source_etype=element)
        )

    def load(self, type: Type, align: int | None = None) -> Value:
        return Value(self.code, self.code.builder.load(self.raw, typ=type, align=align))

    def store(self, value: Value, align: int | None = None) -> None:
        self.code.builder.store(value.raw, self.raw, align=align)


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
        self, module: Any, name: str, result: Type, parameters: Sequence[Type], *, exported: bool = True
    ) -> None:
        self.module = module
        self.function = declare(module, name, result, parameters)
        self.function.attributes.add("nounwind")
        if sys.platform == "linux":
            self.function.attributes.add("uwtable")  # for a debugger's backtraces
        if not exported:
            self.function.linkage = "internal"
        self._locals = ir.IRBuilder(self.block())
        self.builder = ir.IRBuilder(self.block())
        self._locals.position_before(self._locals.branch(self.builder.block))
        self.arguments = [Value(self, argument) for argument in self.function.args]

    def const(self, type: Type, number: int | float) -> Value:
        element = element_of(type)
        text = _literal(element, number)
        raw = _Text(type, text if type is element else f"splat ({element} {text})")
        raw.number = number
        return Value(self, raw)

    def constants(self, element: Type, numbers: Sequence[int | float]) -> Value:
        """A vector with a number of its own in each lane."""
        if len(numbers) == 1:
            return self.const(element, numbers[0])
        lanes = ", ".join(f"{element} {_literal(element, number)}" for number in numbers)
        return Value(self, _Text(vector(element, len(numbers)), f"<{lanes}>"))

    def word(self, number: Value | int) -> Value:
        return number if isinstance(number, Value) else self.const(I64, number)

    def undefined(self, type: Type) -> Value:
        return Value(self, _Text(type, "undef"))

    def address_of(self, symbol: Any) -> Value:
        """A function or global variable of this module, as a plain pointer."""
        return Value(self, _Text(PTR, symbol.get_reference()))

    def stack(self, type: Type, count: int = 1, align: int | None = None) -> Value:
        """Memory that lasts until the function returns."""
        slot = self._locals.alloca(type if count == 1 else ir.ArrayType(type, count))
        slot.type, slot.align = PTR, align
        return Value(self, slot)

    def variable(self, initial: Value) -> Variable:
        variable = Variable(self, initial.type)
        variable.set(initial)
        return variable

    def call(self, name: str, result: Type, *arguments: Value) -> Value:
        """Call a function by name, declaring it if need be."""
        callee = declare(self.module, name, result, [argument.type for argument in arguments])
        return Value(self, self.builder.call(callee, [argument.raw for argument in arguments]))

    def call_pointer(self, pointer: Value, result: Type, *arguments: Value) -> Value:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        callee = _Text(signature.as_pointer(), pointer.raw.get_reference())
        callee.function_type = signature
        return Value(self, self.builder.call(callee, [argument.raw for argument in arguments]))

    def ret(self, value: Operand | None = None) -> None:
        if value is None:
            self.builder.ret_void()
        else:
            result = self.function.ftype.return_type
            self.builder.ret((value if isinstance(value, Value) else self.const(result, value)).raw)

    def block(self) -> Any:
        return self.function.append_basic_block()

    def jump(self, block: Any) -> None:
        """Does nothing where the code has already returned or jumped."""
        if not self.builder.block.is_terminated:
            self.builder.branch(block)

    def continue_at(self, block: Any) -> None:
        self.jump(block)
        self.builder.position_at_end(block)

    @contextmanager
    def when(self, condition: Value, likely: bool | None = None) -> Iterator[None]:
        body, after = self.block(), self.block()
        branch = self.builder.cbranch(condition.raw, body, after)
        if likely is not None:
            branch.set_weights([2000, 1] if likely else [1, 2000])
        self.builder.position_at_end(body)
        yield
        self.continue_at(after)

    @contextmanager
    def either(self, condition: Value, likely: bool | None = None) -> Iterator[tuple[Any, Any]]:
        """`with code.either(c) as (then, otherwise):`, followed by `with then:` and `with otherwise:`."""
        with self.builder.if_else(condition.raw, likely) as branches:
            yield branches

    @contextmanager
    def forever(self) -> Iterator[Any]:
        """Repeat the body. Yields the block after the loop, for `jump`."""
        head, after = self.block(), self.block()
        self.continue_at(head)
        yield after
        self.jump(head)
        self.builder.position_at_end(after)

    @contextmanager
    def range(self, start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
        """An upward loop, tested at the bottom."""
        start, stop = self.word(start), self.word(stop)
        before, body, after = self.builder.block, self.block(), self.block()
        self.builder.cbranch((start < stop).raw, body, after)
        self.builder.position_at_end(body)
        counter = self.builder.phi(I64)
        counter.add_incoming(start.raw, before)
        yield Value(self, counter)
        if not self.builder.block.is_terminated:
            following = Value(self, self.builder.add(counter, self.word(step).raw, flags=["nsw"]))
            counter.add_incoming(following.raw, self.builder.block)
            self.builder.cbranch((following < stop).raw, body, after)
        self.builder.position_at_end(after)


def new_module() -> Any:
    return ir.Module()


def declare(module: Any, name: str, result: Type, parameters: Sequence[Type]) -> Any:
    return module.globals.get(name) or ir.Function(module, ir.FunctionType(result, parameters), name)
