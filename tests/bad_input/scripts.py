"""Scripts that are likely to be wrong: drawn from the grammar with loose types, or valid but damaged."""

import random
import re

from fusile.frontends.daphne import registry

# Sizes are tiny or beyond any memory, so that no script really fills it.
_INTEGERS = ["0", "1", "1", "1", "2", "2", "3", "4", "-1", "k", "k", "z", "-k"]
_ODD_NUMBERS = [
    *(
        "0.5",
        "-2.5",
        "1e308",
        "1e-320",
        "nan",
        "inf",
        "-inf",
        "0.25f",
        "true",
        "false",
        "2u",
        "x",
        "as.si8(k)",
    ),
    *("9223372036854775807", "-9223372036854775807", "18446744073709551615u", "281474976710656", "h", "-h"),
]
_TEXTS = ['"a"', '"b"', '"c"', '""', '"v.a"', '"1.5"', '"é{0}%s"', '"*"', "w", "w", '"f64"', '"a:si8"']
_FILES = [f'"data.{ending}"' for ending in ("csv", "dbdf", "mtx", "npy", "parquet", "x")]
_QUERIES = [
    "SELECT v.a, sum(v.b) FROM v GROUP BY v.a ORDER BY v.a DESC",
    "SELECT DISTINCT x.a + 1 AS n, upper(y.c) FROM v x JOIN v y ON x.a = y.a"
    " WHERE y.b BETWEEN 0 AND 5 LIMIT 2",
    "WITH t AS (SELECT a, b FROM v) SELECT a, rank() OVER (PARTITION BY a ORDER BY b) FROM t"
    " UNION ALL VALUES (1, 2)",
    "SELECT CASE WHEN a IN (1, 2) THEN CAST(b AS INT)"
    " ELSE (SELECT max(u.a) FROM v u WHERE u.b < v.b) END FROM v",
]
# Those in lower case, and R, N and Z, have values or shapes that only the run time knows.
_VARIABLES = {
    "k": "as.si64(sum([1, 1]))",
    "z": "as.si64(sum([0, 0]))",
    "h": "as.si64(sum([4611686018427387904, 0]))",
    "x": "sum([0.5, 1.0])",
    "w": '(sum([1]) > 0 ? "a" : "b")',
    "A": "[1.0, 2.0, 3.0, 4.0](2, 2)",
    "B": "reshape(seq(1, 6), 2, 3)",
    "C": "[1, 0]",
    "D": "[0.5f, nanf](1, 2)",
    "E": "fill(1.0, 0, 2)",
    "O": "[1]",
    "T": "[true, false]",
    "U": "as.ui8([3, 200])",
    "S": '["a", "b", "1", ""](2, 2)',
    "P": "rand(40, 40, 1.0, 2.0, 0.02, 1)",
    "R": "fill(2.0, sum([1, 1]), sum([2, 0]))",
    "N": "seq(0, sum([1, 1]), 1)",
    "Z": "fill(1, sum([0, 0]), sum([0, 0]))",
    "F": '{"a": [1, 2], "b": [0.5, 1.5], "c": ["x", "y"]}',
    "G": 'createFrame([2, 2, 3], [1, 0, 1], "a", (sum([1]) > 0 ? "d" : "e"))',
    "H": '{"e": [1, 2], "f": [3, 4]}',
    "L": "createList([1.0, 2.0], [3.0])",
}
_POOLS = {"Matrix": "AAABBCCDEOTUSPRRNZ", "Frame": "FFGH", "List": "L"}
_OPERATORS = ["+", "-", "*", "/", "%", "^", "@", "@", "==", "!=", "<", ">=", "&&", "||"]
_TYPES = [
    "f64",
    "f32",
    "si64",
    "si32",
    "si8",
    "ui64",
    "ui8",
    "str",
    "bool",
    "matrix",
    "frame",
    "scalar",
    "matrix<si8>",
    "matrix<str>",
    "scalar<f32>",
]
_BUILTINS = [
    name for name in registry.NAMES if name != "receiveFromNumpy"
]  # which takes any address on trust
_TOKEN = re.compile(r"\w+(?:\.\d+)?|\"[^\"]*\"|\[\[|\]\]|[=!<>]=|->|&&|\|\||\S")
_STRAYS = [
    *"(){}[],;:?$.=@\"\\'#\0é\ufeff",
    "[[",
    "]]",
    "::",
    "->",
    "/*",
    "1e",
    "0x1",
    "else",
    "return",
    "def",
]

VALID = [
    "def f(M: matrix<f64>, n: si64) -> matrix<f64>, si64 { if (n <= 0) return M, 0; Q, r = f(M @ M, n - 1);"
    " return Q, r + 1; } X, y = f(A, k); print(X[0:1, ]); print(y);",
    "def g(v) { return v * 2 + 1; } X = map(B, g); for (i in 0:nrow(X) - 1) { X[i, 1:3] = X[0, 0:2] + i; }"
    ' print(X[[C, ]]); print("n=" + ncol(X));',
    "i = 0; X = A; do { i = i + 1; if (i % 2) continue; X = cbind(X, t(D)); } while (i < 4 && x > 0);"
    " print(i > 2 ? sum(X, 0) : X[, C]);",
    'Y = F[, "b"]; X = as.matrix<f64>(Y); J = innerJoin(F, H, "a", "e"); print(order(J, 0, false, false));'
    ' print({["p", "q"], [1, 2.0]}); print(F[[T, ]]);',
    "M, X = remove(append(L, t(D * 1.0)), 0); while (length(M) > 0) { M, X = remove(M, 0); print(X); }",
    "X = P @ t(P) * P + diagMatrix(fill(1.0, 40, 1)); print(aggMax(X[3:9, ], 0)); print(sparsity(X));",
    "Y, r, c = conv2d(reshape(R, 1, 4), D, 1, 1, 2, 2, 1, 2, 1, 1, 0, 0); print(Y);"
    " Y, r, c = max_pool2d(Y, 1, 1, r, c, 2, 1, 1, 1, 0, 0);"
    " print(avg_pool2d_backward(Y, Y, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0));",
    "X, Y = recode(S[, 0], true); print(oneHot(X, [2])); print(ctable(C, X)); print(bin(A, 2, 1.0, 4.0));",
]


class _Writer:
    def __init__(self, seed):
        self.random, self.names = random.Random(seed), []

    def pick(self, choices):
        return self.random.choice(choices)

    def rarely(self, share=0.1):
        return self.random.random() < share

    def leaf(self, wanted):
        if self.names and self.rarely(0.3):
            return self.pick(self.names)
        if wanted in _POOLS:
            return self.pick(_POOLS[wanted])
        if wanted == "Text":
            return self.pick(_TEXTS)
        return self.pick(_ODD_NUMBERS if self.rarely(0.5 if wanted == "Scalar" else 0.2) else _INTEGERS)

    def value(self, wanted=None, depth=0):
        if wanted is None or self.rarely(0.04):
            wanted = self.pick(["Matrix"] * 6 + ["Scalar"] * 3 + ["Text", "Frame", "Frame", "List"])
        if depth <= 0:
            return self.leaf(wanted)

        def any_value():
            return self.value(self.pick([wanted, wanted, None]), depth - 1 - self.rarely(0.6))

        return self.pick(
            [
                *[lambda: self.call(depth - 1, results=1)[0]] * 6,
                *[lambda: f"({any_value()} {self.pick(_OPERATORS)} {any_value()})"] * 2,
                lambda: f"{any_value()}[{self.selector()}, {self.selector()} ]",
                lambda: (
                    f"{any_value()}[[{self.pick(['', self.leaf('Matrix')])}, {self.pick(['', 'T', 'C'])}]]"
                ),
                lambda: f"as.{self.pick(_TYPES)}({any_value()})",
                lambda: f"({self.value()} ? {any_value()} : {any_value()})",
                lambda: f"[ {self.value('Scalar')}, {self.value('Scalar')} ]({self.leaf('int')}, )",
                lambda: f"{{{self.value('Text')}: {any_value()}, {self.value('Text')}: {any_value()}}}",
            ]
        )()

    def selector(self):
        first, last = self.value("int"), self.value("int")
        return self.pick(["", "", first, f"{first}:", f"{first}:{last}", self.value("Matrix"), self.value()])

    def argument(self, parameter, depth):
        if parameter.name == "filename":
            return self.pick(_FILES)
        if parameter.name == "query":
            return f'"{self.damaged(self.pick(_QUERIES), " ".join(_QUERIES), [*"(),*.", "NULL", "1e99"])}"'
        kinds = re.findall(r"\b(Matrix|Frame|List|Text|Scalar|str)\b", str(parameter.annotation))
        kind = self.pick(kinds or ["int"]).replace("str", "Text")
        return self.value(kind, depth if self.rarely(0.3) else 0)

    def call(self, depth, results=None):
        builtin = registry.lookup(self.pick(_BUILTINS + ["sql", "readMatrix", "readFrame", "write"] * 3))
        if results not in (None, builtin.results):
            return self.call(depth, results)
        listed = builtin.parameters + builtin.parameters[-1:] * 3 * builtin.is_variadic
        count = self.random.randint(builtin.required, len(listed))
        texts = [self.argument(each, depth) for each in listed[:count]]
        texts += [
            f"{name}={self.argument(each, 0)}" for name, each in builtin.options.items() if self.rarely()
        ]
        return f"{builtin.name}({', '.join(texts)})", builtin.results

    def statement(self, depth=1):
        def assignment(value, count):
            self.names += (names := [f"r{len(self.names) + n}" for n in range(count)])
            return (
                f"{', '.join(names)} = " * bool(count) + f"{value}; " + "".join(f"print({n});" for n in names)
            )

        def block():
            outer = list(self.names)
            text = f"{{ {self.statement(depth - 1)} {self.leaf('Matrix')} = {self.value('Matrix', 1)}; }}"
            self.names = outer
            return text

        simple = [
            *[lambda: assignment(*self.call(1))] * 6,
            *[lambda: assignment(self.value(None, 2), 1)] * 4,
            lambda: (
                f"{self.leaf('Matrix')}[{self.selector()}, {self.selector()} ] = {self.value('Matrix', 1)};"
            ),
            lambda: f"write({self.value()}, {(name := self.pick(_FILES))}); print(readMatrix({name}));",
        ]
        compound = [
            lambda: f"if ({self.value('Scalar')}) {block()} else {block()}",
            lambda: f"for (i in {self.value('int')}:{self.value('int')}:{self.value('int')}) {block()}",
        ]
        return self.pick(simple + compound * depth)()

    def damaged(self, text, donor, strays):
        tokens, spare = _TOKEN.findall(text), _TOKEN.findall(donor)
        for _ in range(self.pick([1, 1, 1, 2, 3])):
            place = self.random.randrange(len(tokens))
            alike = [each for each in spare if each[0].isalnum() == tokens[place][0].isalnum()]
            tokens[place : place + self.pick([0, 1, 1, 1, 1, 3])] = self.pick(
                [[tokens[place]] * 2, [self.pick(strays)], *[[self.pick(alike)]] * 4, [" "]]
            )
        return " ".join(tokens)

    def mutated(self):
        source = self.pick(VALID)
        if self.rarely(0.4):
            return self.damaged(source, " ".join(VALID), _STRAYS)
        tokens = _TOKEN.findall(source)
        operands = [n for n, each in enumerate(tokens) if each[0] in '"0123456789' or each in _VARIABLES]
        for place in self.random.sample(operands, self.pick([1, 1, 2])):
            tokens[place] = self.value("int" if tokens[place].isdigit() else None, self.rarely(0.2))
        return " ".join(tokens)


def with_variables(body):
    used = set(re.findall(r"\w+", body))
    view = f'registerView("v", {_VARIABLES["F"]});\n' * ("sql" in used)
    return view + "".join(f"{name} = {value};\n" for name, value in _VARIABLES.items() if name in used) + body


def generated(seed):
    writer = _Writer(seed)
    return with_variables("\n".join(writer.statement() for _ in range(writer.pick([1, 1, 2]))))


def mutated(seed):
    return with_variables(_Writer(seed).mutated())
