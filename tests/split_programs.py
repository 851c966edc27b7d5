"""Random scripts with every kind of boundary between Python and a part, and the same in NumPy."""

import random
import textwrap

import numpy as np

START = """
def halve(M: matrix<f64>, n: si64) -> matrix<f64> { if (n <= 0) return M; return halve(M * 0.5, n - 1); }
n = as.si64(nrow(A)); m = as.si64(ncol(A)); C = A - B; G = A; v = t(B[0, ]); L = createList(A);
"""
# Each is DaphneDSL and then Python. A, B and C are n x m, v is m x 1, and G has m columns.
STATEMENTS = [
    ("{X} = {Y} * 0.5 + {Z} * 0.25;", "{X} = {Y} * 0.5 + {Z} * 0.25"),
    ("{X} = {Y};", "{X} = {Y}"),
    ("T = {X}; {X} = {Y}; {Y} = T;", "{X}, {Y} = {Y}, {X}"),
    ("{X} = tanh({Y}) - mean({Z}, 1);", "{X} = np.tanh({Y}) - {Z}.mean(0, keepdims=True)"),
    ("{X} = {Y} + t(v) * s * 0.01;", "{X} = {Y} + v.T * s * 0.01"),
    ("v = tanh(t({X}) @ ({Y} @ v));", "v = np.tanh({X}.T @ ({Y} @ v))"),
    ("v = t({X}[k % n, ]);", "v = {X}[[k % n]].T"),
    ("s = tanh(s + sum({X} * {Y}));", "s = np.tanh(s + ({X} * {Y}).sum())"),
    ("k = (k * 7 + {i}) % 101;", "k = (k * 7 + {i}) % 101"),
    ("s = s * 0.5 + as.scalar({X}[{i} % n, k % m]);", "s = s * 0.5 + {X}[{i} % n, k % m]"),
    ("{X}[k % n, {i} % m] = [s];", "{X} = {X}.copy(); {X}[k % n, {i} % m] = s"),
    ("{X}[{i} % n, ] = t(v);", "{X} = {X}.copy(); {X}[{i} % n] = v[:, 0]"),
    ("{X}[0:n - 1, ] = {Y}[1:n, ] + 0.0;", "{X} = np.vstack([{Y}[1:], {X}[-1:]])"),
    ("G = rbind(G, t(v));", "G = np.vstack([G, v.T])"),
    ("G = {X}[0:(k % n + 1), ];", "G = {X}[: k % n + 1]"),
    ("s = s + mean(G @ t(G)) * 0.1;", "s = s + (G @ G.T).mean() * 0.1"),
    ("L = append(L, {X});", "L = [*L, {X}]"),
    ("L, {X} = remove(append(L, {Y}), 0);", "{X}, *L = [*L, {Y}]"),
    ("w = upper(w);", "w = w.upper()"),
    ("{X} = halve({Y}, k % 3);", "{X} = {Y} * 0.5 ** (k % 3)"),
    ("print(k);", "printed.append(k)"),
]
CONDITIONS = ["k % 2 == 0", "{i} % 3 == 1", "n > 5", "k > 40"]
RESULTS = "A", "B", "C", "G", "v", "s", "k"


def _block(rng, depth, counters, length):
    script, python = [], []
    for _ in range(length):
        names = dict(zip("XYZ", rng.choices("ABC", k=3)), i=rng.choice(counters or ["k"]))
        choice, condition = rng.random() if depth < 3 else 1, rng.choice(CONDITIONS).format(**names)
        if choice < 0.2:
            i, count = f"i{depth}", rng.choice(["2", "(k % 4 + 1)", "m"])
            inner, same = _block(rng, depth + 1, [*counters, i], rng.randint(1, 3))
            counted = f"for ({i} in 0:{count} - 1) {{\n{inner}}}"
            tested = f"{i} = -1; e{i} = {count}; while ({i} + 1 < e{i}) {{ {i} = {i} + 1;\n{inner}}}"
            script.append("{" + rng.choice([counted, tested]) + "}")
            python.append(f"for {i} in range({count}):\n{textwrap.indent(same, ' ')}")
        elif choice < 0.32:
            (a, b), (c, d) = (_block(rng, depth + 1, counters, rng.randint(1, 2)) for _ in range(2))
            script.append(f"if ({condition}) {{\n{a}}} else {{\n{c}}}")
            python.append(f"if {condition}:\n{textwrap.indent(b, ' ')}else:\n{textwrap.indent(d, ' ')}")
        elif choice < 0.42 and counters:
            jump = rng.choice(["break", "continue"])
            script.append(f"if ({condition}) {jump};")
            python.append(f"if {condition}: {jump}")
        else:
            pair = rng.choice(STATEMENTS)
            script.append(pair[0].format(**names))
            python.append(pair[1].format(**names))
    return "".join(f"{line}\n" for line in script), "".join(f"{line}\n" for line in python)


def random_script(seed, length=8):
    """The script, and a function that gives its variables and what it prints."""
    script, python = _block(random.Random(seed), 0, [], length)

    def in_numpy(A, B, k, s, w):
        names = {"np": np, "A": A, "B": B, "C": A - B, "G": A, "v": B[:1].T, "L": [A], "k": k, "s": s, "w": w}
        names |= {"n": A.shape[0], "m": A.shape[1], "printed": []}
        exec(python, names)
        return {name: names[name] for name in RESULTS}, "".join(f"{each}\n" for each in names["printed"])

    return START + script, in_numpy
