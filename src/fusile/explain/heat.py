"""Guesses how often a block runs, from its header and the values that are known."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

UNKNOWN_TRIPS = 100

_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: lambda left, right: left // (right or 1),
    ast.Pow: lambda left, right: left ** min(max(right, 0), 64),
}


def runs_of(statement: ast.stmt, block: list[ast.stmt], known: Mapping[str, Any]) -> float:
    """About how often one of a statement's blocks runs, each time that the statement does."""
    match statement:
        case ast.For(_, items, body) if block is body:
            trips = _length(items, known)
            return UNKNOWN_TRIPS if trips is None else min(max(trips, 2), 2**64)
        case ast.While(_, body) if block is body:
            return UNKNOWN_TRIPS
        case ast.If(ast.Compare(ast.BinOp(_, ast.Mod(), period), [ast.Eq()]), body) if block is body:
            return 1 / min(max(_integer(period, known) or UNKNOWN_TRIPS, 2), 2**64)
        case ast.Try(body, _, orelse, finalbody) if not any(
            block is each for each in (body, orelse, finalbody)
        ):
            return 1 / UNKNOWN_TRIPS
    return 0.5 if isinstance(statement, ast.If | ast.Match) else 1


def _length(node: ast.expr, known: Mapping[str, Any]) -> int | None:
    match node:
        case ast.Name(name) if type(found := known.get(name)) in (list, tuple, dict, str, range, np.ndarray):
            return operator.length_hint(found) if getattr(found, "ndim", 1) else None
        case ast.List(items) | ast.Tuple(items):
            return len(items)
        case ast.Call(ast.Name("range"), arguments):
            given = [_integer(each, known) for each in arguments]
            ends = [each for each in given if each is not None]
            start, stop, step, *_ = [0, *ends, 1] if len(ends) == 1 else [*ends, 1, 1, 1]
            return (stop - start) // (step or 1) if len(ends) == len(given) else None
        case ast.Call(ast.Name("enumerate" | "zip" | "reversed" | "sorted" | "tqdm"), [first, *_]):
            return _length(first, known)
    return None


def _integer(node: ast.expr, known: Mapping[str, Any]) -> int | None:
    match node:
        case ast.Constant(int(value)):
            return value
        case ast.Name(name) if type(found := known.get(name)) in (int, np.int64):
            return operator.index(found)  # type: ignore[arg-type]
        case ast.UnaryOp(ast.USub(), operand) if (inner := _integer(operand, known)) is not None:
            return -inner
        case ast.Call(ast.Name("len"), [only]):
            return _length(only, known)
        case ast.Subscript(ast.Attribute(ast.Name(name), "shape"), ast.Constant(int(axis))):
            array = known.get(name)
            return array.shape[axis] if type(array) is np.ndarray and axis < array.ndim else None
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            first, second = _integer(left, known), _integer(right, known)
            return None if first is None or second is None else _OPERATORS[type(op)](first, second)
    return None
