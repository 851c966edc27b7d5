"""Random scripts that alias and update matrices, each with a twin in Python that copies every value."""

import random

import numpy as np

SQUARES, ROWS, GROWING = "ABC", "uv", "GH"

_PRELUDE = """
def poke(M, k) { M[k % 3, 1] = M[0, 0] + k; return M; }
def maybe(M, k) { if (k % 2) return M; N = M; for (j in 0:1) N[j, ] = M[j + 1, ] + 1; return N; }
def both(M, N) { M[0, 0] = N[1, 1] + 1; return M, N; }
def deep(M, k) -> matrix<si64> { if (k <= 0) return M; M[2, 2] = M[2, 2] + 1; return deep(t(M), k - 1); }
A = reshape(seq(1, 9), 3, 3); B = A * 2; C = A; u = A[0, ]; v = B[1, ] + 1; G = A; H = v;
L = createList(B + 1); n = as.scalar(seq(1, 2)[0, 0]);
"""

_TWIN = """
def put(M, key, value):
    M = M.copy()
    M[key] = value
    return M
def poke(M, k): return put(M, (k % 3, 1), M[0, 0] + k)
def maybe(M, k): return M if k % 2 else put(M, slice(0, 2), M[1:] + 1)
def both(M, N): return put(M, (0, 0), N[1, 1] + 1), N
def deep(M, k): return M if k <= 0 else deep(put(M, (2, 2), M[2, 2] + 1).T, k - 1)
def check(M): shown.append(int((M * np.arange(1, M.size + 1).reshape(M.shape)).sum()))
A = np.arange(1, 10).reshape(3, 3); B = A * 2; C = A; u = A[:1]; v = B[1:2] + 1; G = A; H = v; L = [B + 1]
n = 1
"""


class _Writer:
    def __init__(self, seed):
        self.random, self.script, self.twin = random.Random(seed), [_PRELUDE], [_TWIN]
        self.depth, self.loops, self.counters = 0, 0, []
        self.uses_python = self.random.random() < 0.3

    def line(self, script, twin):
        self.script.append("  " * self.depth + script)
        self.twin.append("  " * self.depth + twin)

    def pick(self, *choices):
        return self.random.choice(choices)

    def position(self):
        return self.pick("0", "1", "2", "(n % 3)", *self.counters * 2)

    def square(self):
        x, y, row = self.pick(*SQUARES), self.pick(*SQUARES), self.pick(*ROWS)
        return self.pick(
            *[(x, x)] * 3,
            (f"t({x})", f"{x}.T"),
            (f"reverse({x})", f"{x}[::-1]"),
            (f"{x} + {y}", f"{x} + {y}"),
            (f"{x} - {row}", f"{x} - {row}"),
            (f"poke({x}, n)",) * 2,
            (f"{x} + poke({y}, n)",) * 2,
            (f"maybe({x}, n)",) * 2,
            (f"deep({x}, n % 3)",) * 2 if self.uses_python else (x, x),
            (f"n % 2 ? {x} : {y}", f"{x} if n % 2 else {y}"),
        )

    def row(self):
        x, row, at = self.pick(*SQUARES), self.pick(*ROWS), self.position()
        return self.pick(
            (row, row),
            (f"{row} + 1",) * 2,
            (f"{x}[{at}, ]", f"{x}[[{at}]]"),
            (f"t({x}[, {at}])", f"{x}.T[[{at}]]"),
            (f"t(diagVector({x}))", f"np.diag({x})[None]"),
            (f"{(g := self.pick(*GROWING))}[-1, ]", f"{g}[-1:]"),
        )

    def simple(self):
        x, y, row, g, h = map(self.random.choice, (SQUARES, SQUARES, ROWS, GROWING, GROWING))
        (square, square_twin), (line, line_twin), i, j = (
            self.square(),
            self.row(),
            self.position(),
            self.position(),
        )
        choices = [
            *[(f"{x} = {square};", f"{x} = {square_twin}")] * 3,
            *[(f"{row} = {line};", f"{row} = {line_twin}")] * 2,
            *[(f"{x}[{i}, ] = {line};", f"{x} = put({x}, [{i}], {line_twin})")] * 2,
            *[(f"{x}[{i}, {j}] = [n];", f"{x} = put({x}, ({i}, {j}), n)")] * 2,
            (f"{x}[1:, ] = {y}[:2, ];", f"{x} = put({x}, slice(1, 3), {y}[:2])"),
            (f"{row}[0, {i}] = {x}[{j}, 0];", f"{row} = put({row}, (0, {i}), {x}[{j}, 0])"),
            (f"{x}, {y} = both({y}, {x});", f"{x}, {y} = both({y}, {x})"),
            (f"{x}[:, :], {y} = both({y}, {x});", f"{x}, {y} = both({y}, {x})"),
            (f"{g} = rbind({h}, {line});", f"{g} = np.vstack([{h}, {line_twin}])"),
            (f"{g} = {self.pick(x, row, h)};",) * 2,
            (f"{g}[-1, ] = {line};", f"{g} = put({g}, [-1], {line_twin})"),
            ("n = n + 1;",) * 2,
        ]
        if self.uses_python:
            choices += [
                (f"L = append(L, {x});", f"L = [*L, {x}]"),
                (f"K, {x} = remove(L, length(L) - 1);", f"{x} = L[-1]"),
            ]
        self.line(*self.pick(*choices))

    def check(self, name):
        weights = f"reshape(seq(1, ncell({name})), nrow({name}), 3)"
        self.line(f"print(sum({name} * {weights}));", f"check({name})")

    def body(self, *first):
        self.depth += 1
        self.line(*first or ("n = n + 1;",) * 2)
        for _ in range(self.random.randint(1, 4)):
            self.statement()
        self.depth -= 1
        self.line("}", "")

    def statement(self):
        kind, counter, test = (
            self.random.random(),
            f"i{self.depth}",
            self.pick("n % 2", "n % 3 == 0", "n % 5 < 3"),
        )
        if kind < 0.6 or self.depth > 2:
            self.simple()
        elif kind < 0.68:
            self.check(self.pick(*SQUARES, *ROWS, *GROWING))
        elif kind < 0.78:
            self.line(f"if ({test}) {{", f"if {test}:")
            self.body()
            if self.pick(True, False):
                self.line("else {", "else:")
                self.body()
        elif kind < 0.85 and self.loops:
            word = self.pick("break", "continue")
            self.line(f"if ({test}) {word};", f"if {test}: {word}")
        else:
            self.loops += 1
            if self.pick(True, False):
                header, values = self.pick(
                    ("1:2", "1, 2"),
                    ("1:n % 3:1", "range(1, n % 3 + 1)"),
                    ("1:n % 3", "[(1, 0), (1,), (1, 2)][n % 3]"),
                )
                self.line(f"for ({counter} in {header}) {{", f"for {counter} in {values}:")
                self.counters.append(counter)
                self.body()
                self.counters.pop()
            else:
                self.line(f"{counter} = 0;", f"{counter} = 0")
                self.line(f"while ({counter} < 2) {{", f"while {counter} < 2:")
                self.body(*[f"{counter} = {counter} + 1; n = n + 1;"] * 2)
            self.loops -= 1


def script_and_output(seed):
    writer = _Writer(seed)
    for _ in range(7):
        writer.statement()
    for name in writer.random.sample(SQUARES + ROWS + GROWING, 3):
        writer.check(name)
    if writer.uses_python:
        writer.line("K, A = remove(L, length(L) / 2);", "A = L[len(L) // 2]")
        writer.check("A")
    shown = []
    exec("\n".join(writer.twin), {"np": np, "shown": shown})
    return "\n".join(writer.script), "".join(f"{number}\n" for number in shown)
