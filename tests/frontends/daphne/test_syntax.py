"""Lexical rules, precedence, literals and script arguments."""

import pytest
from daphne import assert_prints, error_of, printed

import fusile
from fusile.frontends.daphne import grammar
from fusile.runtime import cache

PYTHON = ["python"]


def test_precedence_and_grouping():
    assert_prints(
        {
            "-3^2": "9",
            "2^3^2": "64",
            "3 * 7 % 4": "9",
            "10 - 3 - 2": "5",
            "2 * (3 + 4) - 1": "13",
            "1 + 2 < 4 == 1": "1",
            "1 || 0 && 0": "1",
            "1 ? 0 : 1 ? 7 : 8": "8",
            "1 ? 0 ? 2 : 3 : 4": "3",
            "sum([1, 2](1, 2) @ [3, 4] ^ 2)": "121",
            "+-+2": "-2",
            "1-2": "-1",
        },
        modes=PYTHON,
    )


def test_literals():
    assert_prints(
        {
            "1_000'000": "1000000",
            "9223372036854775808": "-9223372036854775808",
            "18446744073709551615ull": "18446744073709551615",
            "typeOf(1l) + typeOf(1u) + typeOf(1z)": "int64_tuint64_tuint64_t",
            "typeOf(1.5f) + typeOf(1e3) + typeOf(nanf) + typeOf(inff)": "floatdoubledoubledouble",
            "1e-05": "1e-05",
            "1_0.2_5E+1": "102.5",
            "-nan": "-nan",
            "-0.0": "-0",
            r'"a\tb\"c\\n"': 'a\tb"c\\n',
            '"two\nlines # // /*"': "two|lines # // /*",
            "[1, 2, 3, 4, 5, 6](, 3)": "DenseMatrix(2x3, int64_t)|1 2 3|4 5 6",
            "[true, as.ui8(200), as.si8(-1)](1,)": "DenseMatrix(1x3, uint8_t)|1 200 255",
            '["a", "b" + x](1, 2)': "DenseMatrix(1x2, std::string)|a b7",
            "t([x, nan, " + "1, " * 20 + "-inf])": "DenseMatrix(1x23, double)|7 nan " + "1 " * 20 + "-inf",
            "max(1, 2,)": "2",
        },
        "x = as.scalar([7]); /* a\n comment */ # another\n // and a third",
    )


def test_words_that_only_look_reserved():
    source = "list = 1; break = 2; info = 3; string = 9; break; print(list + break + info + string);"
    assert printed(source, PYTHON) == "15\n"


@pytest.mark.parametrize(
    "text",
    [
        *("3.", ".3", "03.0", "007", "3f", "1._0", "1__0", "1e1_0", "1e999", "1e39f", "9223372036854775809"),
        *(
            "18446744073709551616u",
            "9" * 5000,
            r'"\q"',
            "!1",
            "[]",
            "[1](,)",
            '[1, "a"]',
            "[[1], [2]]",
            "1 ^::k 2",
        ),
        *('{["a"]}', '{["a"], [1, 2]}', "as.f16(1)", "matrix", "(1", "1 /* 2"),
    ],
    ids=lambda text: text[:20],
)
def test_malformed_expressions_are_parse_errors(text):
    error = error_of(f"x = {text};")
    assert (error.status, error.position.line) == (1, 1)


@pytest.mark.parametrize(
    "text", [";", "x += 1;", "1 = 2;", "x = 1; x[[1, ]] = 2;", "a.b = 1;", "else x = 1;", "import 1;"]
)
def test_malformed_statements_are_parse_errors(text):
    assert error_of(text).status == 1


def test_a_byte_order_mark_and_crlf_change_nothing(tmp_path, capsys):
    (script := tmp_path / "windows.daph").write_bytes(b'\xef\xbb\xbfx = 1; # one\r\nprint("a\r\nb" + x);\r\n')
    fusile.run(script)
    assert capsys.readouterr().out == "a\nb1\n"


def test_script_arguments():
    arguments = {"n": -3, "x": 1e-7, "on": True, "name": 'a"b', "unused": 0}
    assert (
        printed("print($n * 2); print($x); print($on); print($name);", args=arguments)
        == '-6\n1e-07\n1\na"b\n'
    )
    assert "did you mean `name`" in error_of("print($nmae);", args=arguments).message


def test_long_chains_do_not_count_as_nesting():
    branches = " else ".join(f"if (x == {number}) y = {number * 2};" for number in range(150))
    source = f"x = as.scalar([140]); y = 0; {branches} print(y + {' + '.join(['1'] * 2000)});"
    assert printed(source, PYTHON) == "2280\n"


@pytest.mark.parametrize(
    "source",
    ["x = " + "-" * 5000 + "1;", "{" * 5000 + "}" * 5000, "x = " + "abs(" * 101 + "1" + ")" * 101 + ";"],
    ids=["signs", "blocks", "calls"],
)
def test_nesting_has_a_limit(source):
    error = error_of(source)
    assert (error.status, error.message) == (1, "this is nested more than 100 levels deep")


def test_nesting_up_to_the_limit_runs():
    assert printed("x = as.scalar([1]);" + "if (x) " * 95 + "print(x);", PYTHON) == "1\n"
    loops = "".join(f"for (i{depth} in 1:1) " for depth in range(25))
    assert printed(f"x = 0; {loops} x = x + 1; print(x);", PYTHON) == "1\n"


def test_the_parser_is_built_once(monkeypatch):
    grammar.parser.__wrapped__()
    monkeypatch.setattr(cache, "write", None)
    assert grammar.parser.__wrapped__().parse("x = 1;").data == "start"
