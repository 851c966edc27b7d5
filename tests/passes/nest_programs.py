"""Random nests of loops, each with scripts to force on it. `python nest_programs.py FIRST LAST` runs many."""

import linecache
import random
import sys

import numpy as np

import fusile
from fusile.errors import ScheduleError


def defined(lines):
    text, name = "\n".join(lines) + "\n", f"<nest {hash(tuple(lines))}>"
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    namespace = {"np": np}
    exec(compile(text, name, "exec"), namespace)
    return namespace["program"]


def script(line, *steps):
    body = "".join(f"transform.loop.{name} %loop {numbers} : !transform.any_op\n" for name, numbers in steps)
    return f"transform.named_sequence @loop_{line}(%loop: !transform.any_op) {{\n{body}transform.yield\n}}"


def stencil(r):
    rank, names = r.choice([1, 2, 2, 3]), "abc"[: r.randint(1, 3)]

    def window(margins, shifts):
        return ", ".join(f"{low + by}:{by - high or ''}" for (low, high), by in zip(margins, shifts))

    def sweep():
        margins = [(r.randint(0, 2), r.randint(0, 2)) for _ in range(rank)]
        terms = [
            f"{r.choice([0.5, 0.25, -0.125, 'w[t]'])} * {r.choice(names)}"
            f"[{window(margins, [r.randint(-low, high) for low, high in margins])}]"
            for _ in range(r.randint(1, 3))
        ]
        target = f"{r.choice(names)}[{window(margins, [0] * rank)}]"
        return f"{target} {r.choice(['=', '=', '-='])} {' + '.join(terms)}"

    def edge():
        axes, (target, source) = ":, " * r.randrange(rank), r.choice([(0, 1), (-1, -2), (1, 3), (0, -2)])
        value = r.choice([f"0.5 * {r.choice(names)}[{axes}{source}]", "t", "w[t]"])
        return f"{r.choice(names)}[{axes}{target}] = {value}"

    def recurrence():
        axes = ":, " * r.randrange(rank)
        return f"{r.choice(names)}[{axes}t + 1] = 0.5 * {r.choice(names)}[{axes}t] + 1"

    kinds = r.choice([[sweep], [sweep, sweep, edge], [sweep, sweep, edge], [recurrence]])
    body = [r.choice(kinds)() for _ in range(r.choice([1, 1, 2, 3, 4]))]
    if r.random() < 0.2:
        body = ["old = a.copy()", *(line.replace("* a[", "* old[") for line in body)]
    if r.random() < 0.3:
        body.append("a, b = b, a")
    elif r.random() < 0.4:
        body = ["new = a.copy()", *(line.replace("a[", "new[", line[0] == "a") for line in body), "a = new"]
    lines = ["def program(a, b, c, w, steps):", "    for t in range(steps):"]
    numbers = r.choice(["", f"{{steps = {r.randint(1, 5)}, rows = {r.randint(1, 9)}}}", "{steps = 2}"])

    def arguments(rng):
        shape = [r.randint(14, {1: 3000, 2: 200, 3: 40}[rank]) for _ in range(rank)]
        arrays = [np.asarray(rng.random(shape), order=order) for order in r.choice(["CCC", "FFF", "CFC"])]
        return [*arrays, rng.random(13) / 2, r.choice([0, 1, 2, 7, 12])]

    return (
        [*lines, *(f"        {line}" for line in body), "    return a, b"],
        script(2, ("tile_time", numbers)),
        arguments,
    )


def scalar_nest(r):
    def element(name):
        row, column = (f"{each} + {r.randint(-2, 2)}" for each in "ij")
        rare = [f"{column}, {row}", f"3, {column}", f"{row}, 3"]
        return f"{name}[{r.choice([f'{row}, {column}'] * 12 + rare)}]"

    def statement():
        value = f"0.5 * {element(r.choice('ab'))} - 0.25 * {element(r.choice('ab'))}"
        test = r.choice(["", "", f"if {element('a')} > 0.3: "])
        return f"{test}{r.choice('aab')}[i, j] {r.choice(['=', '+='])} {value}"

    first, second = (r.choice(["range(2, n - 2)", "range(2, n - 2)", "range(n - 3, 1, -1)"]) for _ in "ij")
    inner = [statement() for _ in range(r.randint(1, 2))]
    before, after = [], []
    if r.random() < 0.25:
        before, after = ["s = 0.0"], [f"{r.choice('bc')}[i, 0] = s"]
        inner = [f"s = 0.5 * s + {element('a')}", *r.choice([[], ["c[i, j] = s"], inner])]
    outer = [f"for i in {first}:", *(f"    {line}" for line in [*before, f"for j in {second}:"])]
    outer += [*(f"        {line}" for line in inner), *(f"    {line}" for line in after)]
    if r.random() < 0.3:
        outer = ["for t in range(5):", *(f"    {line}" for line in outer)]
    factor, tile = (
        f"{{factor = {r.randint(2, 4)}}}",
        f"{{rows = {r.randint(1, 5)}, columns = {r.randint(1, 9)}}}",
    )
    steps = r.choice(
        [
            [("interchange", "")],
            [("unroll", factor)],
            [("unroll_and_jam", factor)],
            [("wavefront", tile)],
            [("wavefront", "")],
            [("wavefront", tile), ("unroll_and_jam", factor)],
        ]
    )

    def arguments(rng):
        n = r.choice([r.randint(9, 40), r.randint(100, 150)])
        return [*rng.random((3, n, n)).copy(), n]

    lines = ["def program(a, b, c, n):", *(f"    {line}" for line in outer)]
    return (
        lines,
        script(2, *steps),
        lambda rng: [np.copy(each) if np.ndim(each) else each for each in arguments(rng)],
    )


def is_transformed_rightly(seed):
    """False if the script is refused."""
    r, rng = random.Random(seed), np.random.default_rng(seed)
    lines, text, arguments = (stencil if seed % 2 else scalar_nest)(r)
    function = defined(lines)
    compiled = fusile.jit(function, strict=True, threads=r.randint(1, 5), schedule=text)
    for _ in range(2):
        given = arguments(rng)
        want, got = ([np.copy(each) if np.ndim(each) else each for each in given] for _ in range(2))
        try:
            result = compiled(*got)
        except ScheduleError:
            return False
        np.testing.assert_equal((result, got), (function(*want), want), "\n".join([str(seed), *lines, text]))
    return True


if __name__ == "__main__":
    seeds = range(*map(int, sys.argv[1:]))
    print(f"{sum(map(is_transformed_rightly, seeds))} of {len(seeds)} were transformed, all rightly")
