"""Writes random NumPy programs that stress fusion: views, reductions, products, writes and loops.

Values are small whole numbers, so sums are exact in any order and results must match exactly.
Run this file with a range of seeds for a longer search.
"""

import ast
import linecache
import random
import sys

import numpy as np
from agreement import assert_agrees

import fusile

EXTENTS = [1, 2, 3, 5, 8, 9, 17, 33, 64, 130, 257]
MOST_ELEMENTS = 300_000
LARGEST_VALUE = 2**19


class Writer:
    """Keeps a statement only if NumPy runs it, on the first arguments, with values that stay small."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.dtype = self.random.choice(["f8", "f8", "f4", "i8", "i4"])
        rank = self.random.choice([1, 2, 2, 2, 3, 3, 4])
        self.layouts = [self.random.choice("CCCCFST") for _ in range(3)]
        self.kept = [[axis == 0 or self.random.random() < 0.8 for _ in range(rank)] for axis in range(3)]
        self.first = self.arguments(self.shape(rank))
        self.variables = dict(zip("abc", (each.astype("f8") for each in self.first)))
        self.lines = []

    def shape(self, rank):
        while True:
            shape = [self.random.choice(EXTENTS + [4099, 70_001] * (rank < 3)) for _ in range(rank)]
            if self.random.random() < 0.3:
                shape[-1] = shape[0]
            if np.prod(shape) <= MOST_ELEMENTS:
                return shape

    def arguments(self, shape):
        rng, arrays = np.random.default_rng(self.random.getrandbits(32)), []
        for layout, kept in zip(self.layouts, self.kept):
            own = [extent if keep else 1 for extent, keep in zip(shape, kept)]
            wide = rng.integers(-3, 4, [*own[:-1], own[-1] * (2 if layout == "S" else 1)]).astype(self.dtype)
            arrays.append(
                {"C": wide, "F": np.asfortranarray(wide), "S": wide[..., ::2], "T": wide[::-1]}[layout]
            )
        return arrays

    def key(self, rank, index):
        parts = [":", ":", ":", "1:", ":-1", "1:-1", "2:", ":-2", "::2", "::-1", "0", "-1", ":1", *index * 3]
        return ", ".join(self.random.choice(parts) for _ in range(rank))

    def expression(self, depth, index):
        pick, name = self.random.choice, self.random.choice(list(self.variables))
        rank = np.ndim(self.variables[name])
        if depth == 0:
            views = [f"{name}[{self.key(rank, index)}]", f"{name}.T"] if rank else []
            return pick([name, name, name, *views])
        x, y, axis = (
            self.expression(depth - 1, index),
            self.expression(pick(range(depth)), index),
            pick([0, -1, -1, 1, None, (0, -1)]),
        )
        keep = pick(["", ", keepdims=True", ", keepdims=True"])
        return pick(
            [
                *(f"({x} {operator} {y})" for operator in "++--*"),
                f"({x} * 2 + 1)",
                f"np.maximum({x}, {y})",
                f"np.where({x} > 0, {y}, 1)",
                f"({x} % 5)",
                f"{x}.sum(axis={axis}{keep})",
                f"({x} - {x}.{pick(['max', 'min', 'sum'])}(axis={axis}{keep}))",
                f"{x}.{pick(['argmax', 'argmin'])}(axis={pick([0, -1])}{keep}).astype('{self.dtype}')",
                f"({x} @ {y}.T)",
                f"({x} @ {y})",
                f"{x}.reshape(-1)",
                f"{x}.reshape(-1, {x}.shape[-1])",
                f"{x}.copy()",
                f"{x}[..., None]",
                f"({x} + np.arange({x}.shape[-1], dtype='{self.dtype}'))",
                f"{x}[np.arange({x}.shape[0]) // 2]",
                f"{x}[{x} > 0].sum()",
                f"np.concatenate([{x}, {y}])",
                f"np.cumsum({x}, axis={pick([0, -1])})",
            ]
        )

    def statement(self, index=()):
        name, value = (
            self.random.choice(list(self.variables)),
            self.expression(self.random.choice([1, 1, 2, 2, 3]), index),
        )
        rank, operator = np.ndim(self.variables[name]), self.random.choice(["=", "+=", "-="])
        first, second = self.random.choice(
            [("1:", ":-1"), (":-1", "1:"), ("2:", ":-2"), ("..., 1:", "..., :-1"), (":", "::-1")]
        )
        writes = [
            f"{name}[{self.key(rank, index)}] {operator} {value}",
            f"{name}[{first}] {operator} {name}[{second}] * 2 - 1",
            f"{name}[{name} > 1] {operator} 1",
            f"{name} += {value}",
            f"{name} = {value}",
        ]
        return self.random.choice(writes if index else [f"v{len(self.lines)} = {value}"] * 6 + writes)

    def attempt(self):
        text = self.statement()
        if self.random.random() < 0.25:
            body = [
                self.statement(("i", "i:", ":i + 1", "i - 1")) for _ in range(self.random.choice([1, 1, 2]))
            ]
            text = (
                f"for i in range({self.random.choice(['2', 'min(3, len(a))', '1, min(len(a), 40)'])}):\n    "
                + "\n    ".join(body)
            )
        if run([*self.lines, text], self.first, self.variables):
            self.lines.append(text)

    def function(self):
        wanted = self.random.choice([2, 3, 5, 7])
        for _ in range(200):
            if len(self.lines) < wanted:
                self.attempt()
        results = self.random.sample(list(self.variables), 2) + list(self.variables)[-1:]
        body = "\n".join([*self.lines, f"return {', '.join(results)}"]).replace("\n", "\n    ")
        source, filename = f"def program(a, b, c):\n    {body}\n", f"<random program {id(self)}>"
        linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
        exec(compile(source, filename, "exec"), namespace := {"np": np})
        return namespace["program"], source


def operate(name, left, right):
    """Refuses what would be too large, in size or in value."""
    shapes = np.shape(left), np.shape(right)
    product = name == "matmul"
    size = (
        np.size(left) * (shapes[1][-1] if shapes[1] else 1) // 64
        if product
        else np.prod(np.broadcast_shapes(*shapes))
    )
    if size > MOST_ELEMENTS or (
        product and np.size(left) * np.size(right) > 64 * MOST_ELEMENTS * shapes[0][-1]
    ):
        raise OverflowError
    result = getattr(np, name)(left, right)
    if np.size(result) > 4 * MOST_ELEMENTS or np.max(np.abs(result), initial=0) > LARGEST_VALUE:
        raise OverflowError
    return result


class Bounded(ast.NodeTransformer):
    NAMES = {  # noqa: RUF012
        ast.Add: "add",
        ast.Sub: "subtract",
        ast.Mult: "multiply",
        ast.MatMult: "matmul",
        ast.Mod: "remainder",
    }

    def visit_BinOp(self, node):
        self.generic_visit(node)
        return ast.Call(
            ast.Name("operate", ast.Load()),
            [ast.Constant(self.NAMES[type(node.op)]), node.left, node.right],
            [],
        )

    def visit_Call(self, node):
        self.generic_visit(node)
        if getattr(node.func, "attr", "") in ("maximum", "where"):
            check = ast.Call(ast.Name("operate", ast.Load()), [ast.Constant("maximum"), *node.args[:2]], [])
            return ast.Subscript(ast.Tuple([check, node], ast.Load()), ast.Constant(1), ast.Load())
        return node


def run(lines, arguments, variables=None):
    """Whether the lines are cheap and exact for these arguments. If so, `variables` is brought up to date."""
    scope = dict(zip("abc", (each.astype("f8") for each in arguments)))
    try:
        program = ast.fix_missing_locations(Bounded().visit(ast.parse("\n".join(lines))))
        exec(compile(program, "", "exec"), {"np": np, "operate": operate}, scope)
    except Exception:
        return False
    scope.pop("i", None)
    if any(np.max(np.abs(value), initial=0) > LARGEST_VALUE for value in scope.values()):
        return False
    if variables is not None:
        variables.update(scope)
    return True


def check(seed):
    """One program, on the arguments that it was written for and then, already compiled, on other sizes.

    False if it is refused.
    """
    writer = Writer(seed)
    function, source = writer.function()
    others = (writer.arguments(writer.shape(writer.first[0].ndim)) for _ in range(2))
    for arguments in [writer.first, *(each for each in others if run(writer.lines, each))]:
        try:
            function = assert_agrees(function, *arguments, summed=True)
        except fusile.CompileError:  # such as a variable whose rank grows with each trip
            return False
        except Exception as error:
            error.add_note(
                f"seed {seed}: {writer.dtype} {writer.layouts} {[each.shape for each in arguments]}\n{source}"
            )
            raise
    return True


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        try:
            check(seed)
        except Exception as error:
            print(f"{type(error).__name__}: {str(error)[:300]}", *error.__notes__[-1:], sep="\n", flush=True)
