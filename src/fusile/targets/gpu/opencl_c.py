"""Translates the LLVM IR of a launch to OpenCL C, instruction by instruction, so that both mean the same.

Integers are held unsigned, so that they wrap, and pointers as pointers to bytes.
"""

import math
import struct
from collections.abc import Iterator
from typing import Any

from fusile.lowlevel import ir
from fusile.lowlevel.code import F32, F64, I1, PTR, VOID, Type
from fusile.targets.gpu.kernels import BARRIER, BLOCK_ID, THREAD_ID

_INTEGERS = {1: "int", 8: "char", 16: "short", 32: "int", 64: "long"}
_OPERATORS = {
    **dict.fromkeys(["add", "fadd"], "+"),
    **dict.fromkeys(["sub", "fsub"], "-"),
    **dict.fromkeys(["mul", "fmul"], "*"),
    **dict.fromkeys(["udiv", "sdiv", "fdiv"], "/"),
    **dict.fromkeys(["urem", "srem"], "%"),
    **dict.fromkeys(["lshr", "ashr"], ">>"),
    **{"shl": "<<", "and": "&", "or": "|", "xor": "^"},
}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_SIGNED = {"sdiv", "srem", "ashr", "sext", "sitofp", "smax", "smin", "abs"}
_FUNCTIONS = {"smax": "max", "umax": "max", "smin": "min", "umin": "min", "ctpop": "popcount"}
_BUILT_INS = {
    THREAD_ID: "get_local_id(0)",
    BLOCK_ID: "get_group_id(0)",
    BARRIER: "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
}


def opencl_c(module: Any, threads: int) -> str:
    functions = sorted(
        (each for each in module.globals.values() if isinstance(each, ir.Function) and each.blocks),
        key=lambda each: each.linkage != "internal",
    )
    text = "\n".join(line for function in functions for line in _Function(function).lines(threads))
    header = ["#pragma OPENCL FP_CONTRACT OFF"]
    header += ["#pragma OPENCL EXTENSION cl_khr_fp64 : enable"] if "double" in text else []
    return "\n".join([*header, text, ""])


def _type(kind: Type, *, signed: bool = False) -> str:
    element, lanes = kind.element, kind.lanes
    if element.is_integer:
        name = ("" if signed else "u") + _INTEGERS[element.width]
    else:
        name = {F32: "float", F64: "double"}[element]
    return f"{name}{lanes}" if lanes > 1 else name


def _size(kind: Type) -> int:
    element = kind.element
    return kind.lanes * (max(1, element.width // 8) if element.is_integer else 4 if element == F32 else 8)


def _literal(kind: Type, number: float) -> str:
    if kind.is_integer:
        return f"({_type(kind)}){int(number) % 2**kind.width}{'ul' if kind.width == 64 else 'u'}"
    if not math.isfinite(number):
        return f"({_type(kind)})({'NAN' if math.isnan(number) else '-' * (number < 0) + 'INFINITY'})"
    if kind == F32:
        return f"({struct.unpack('f', struct.pack('f', number))[0].hex()}f)"
    return f"({float(number).hex()})"


class _Function:
    def __init__(self, function: Any) -> None:
        self.function = function
        self._names: dict[int, str] = {}
        self._spaces: dict[int, str] = {id(argument): "__global" for argument in function.arguments}
        self._variables: list[str] = []

    def lines(self, threads: int) -> Iterator[str]:
        function = self.function
        parameters = ", ".join(
            self._declaration(each, "restrict " * ("noalias" in each.attributes))
            for each in function.arguments
        )
        if function.linkage == "internal":
            yield "__attribute__((noinline))"
            yield f"{_type(function.result)} {function.name}({parameters})"
        else:
            yield f"__kernel __attribute__((reqd_work_group_size({threads}, 1, 1)))"
            yield f"void {function.name}({parameters})"
        body = []
        for block in function.blocks:
            body.append(f"{self._name(block)}:;")
            body += [f"  {self._statement(each, block)}" for each in block.instructions]
        yield from ["{", *(f"  {each};" for each in self._variables), *body, "}"]

    def _name(self, thing: Any) -> str:
        return self._names.setdefault(id(thing), f"v{len(self._names)}")

    def _space(self, pointer: Any) -> str:
        if id(pointer) not in self._spaces:
            roots = {"alloca": "__private", "addrspacecast": "__local"}
            self._spaces[id(pointer)] = roots.get(pointer.opcode) or self._space(pointer.operands[0])
        return self._spaces[id(pointer)]

    def _declaration(self, value: Any, qualifier: str = "") -> str:
        kind = f"{self._space(value)} uchar *" if value.type == PTR else f"{_type(value.type)} "
        return f"{kind}{qualifier}{self._name(value)}"

    def _value(self, value: Any, *, signed: bool = False) -> str:
        if not isinstance(value, ir.Constant):
            text = self._name(value)
        else:  # a constant, or an undefined vector
            text = f"({_type(value.type)})(0)" if value.number is None else _literal(value.type, value.number)
        if signed and value.type.is_integer:
            return f"(-(int){text})" if value.type == I1 else f"({_type(value.type, signed=True)}){text}"
        return text

    def _at(self, pointer: Any, kind: Type) -> str:
        return f"*({self._space(pointer)} {_type(kind)} *){self._value(pointer)}"

    def _goto(self, source: Any, target: Any) -> str:
        phis = [each for each in target.instructions if each.opcode == "phi"]
        passed = (
            (phi, value) for phi in phis for value, block in zip(phi.operands, phi.detail) if block is source
        )
        moves = "".join(f"{self._name(phi)}_next = {self._value(value)}; " for phi, value in passed)
        return f"{{ {moves}goto {self._name(target)}; }}"

    def _statement(self, instruction: Any, block: ir.Block) -> str:
        operands, name = instruction.operands, self._name(instruction)
        match instruction.opcode:
            case "br" if operands:
                sides = [self._goto(block, target) for target in instruction.detail]
                return f"if ({self._value(operands[0])}) {sides[0]} else {sides[1]}"
            case "br":
                return self._goto(block, *instruction.detail)
            case "ret":
                return f"return {''.join(map(self._value, operands))};"
            case "store":
                kind = operands[0].type
                return f"{self._at(operands[1], kind)} = {self._value(operands[0])};"
        if instruction.type == VOID:
            return f"{self._expression(instruction)};"
        self._variables.append(self._declaration(instruction))
        if instruction.opcode == "insertelement":
            whole, part = map(self._value, operands[:2])
            return f"{name} = {whole}; {name}.s{operands[2].number:x} = {part};"
        expression = self._expression(instruction)
        is_boolean_arithmetic = instruction.type == I1 and instruction.opcode in ("add", "sub", "trunc")
        return f"{name} = ({expression}) & 1;" if is_boolean_arithmetic else f"{name} = {expression};"

    def _expression(self, instruction: Any) -> str:
        opcode, kind, name = instruction.opcode, instruction.type, self._name(instruction)
        match opcode:
            case "alloca":
                held = instruction.detail
                element = held if held.lanes > 1 else held.element
                self._variables.append(f"{_type(element)} {name}_memory[{held.count}]")
                return f"(__private uchar *){name}_memory"
            case "addrspacecast":
                shared = instruction.operands[0]
                count = -(-shared.size // 16)
                self._variables.append(f"__local uint4 {name}_memory[{count}]")
                return f"(__local uchar *){name}_memory"
            case "phi":
                self._variables.append(self._declaration(instruction) + "_next")
                return f"{name}_next"
            case "call":
                return self._call(instruction)
            case "load":
                return self._at(instruction.operands[0], kind)
            case "getelementptr":
                pointer, offset = (self._value(each, signed=True) for each in instruction.operands)
                return f"{pointer} + (long){offset} * {_size(instruction.detail)}"
            case "extractelement":
                return f"{self._value(instruction.operands[0])}.s{instruction.operands[1].number:x}"
            case "icmp" | "fcmp":
                relation = instruction.detail
                if opcode == "fcmp" and (relation[0] == "u") != (relation[1:] == "ne"):
                    raise ValueError(f"the comparison {relation} has no operator in C")
                left, right = (self._value(each, signed=relation[0] == "s") for each in instruction.operands)
                return f"{left} {_RELATIONS[relation[-2:]]} {right}"
        values = [self._value(each, signed=opcode in _SIGNED) for each in instruction.operands]
        if len(values) == 1 and opcode != "fneg":
            cast = (
                f"as_{_type(kind)}" if opcode == "bitcast" else f"({_type(kind, signed=opcode == 'fptosi')})"
            )
            return f"{cast}({values[0]})"
        if opcode == "select":
            return "{} ? {} : {}".format(*values)
        if opcode == "fneg":
            return f"-{values[0]}"
        # C would multiply two shorts as signed ints, which can overflow.
        widened = "(uint)" if kind.is_integer and kind.width < 32 and opcode not in _SIGNED else ""
        return f"{widened}{values[0]} {_OPERATORS[opcode]} {values[1]}"

    def _call(self, instruction: Any) -> str:
        callee = instruction.detail
        if callee in _BUILT_INS:
            return _BUILT_INS[callee]
        name = callee.split(".")[1] if callee.startswith("llvm.") else callee
        arguments = instruction.operands[:1] if name == "abs" else instruction.operands
        values = ", ".join(self._value(each, signed=name in _SIGNED) for each in arguments)
        return f"{_FUNCTIONS.get(name, name)}({values})"
