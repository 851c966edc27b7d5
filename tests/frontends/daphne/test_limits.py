"""Scripts that multiply as they are built."""

from daphne import error_of, module_of, printed

from fusile.frontends.daphne import functions

START = "X = rand(3, 3, 0.0, 1.0, 1.0, 1);"


def levels(first, body, count):
    return first + "".join(f"def g{k + 1}(a, n) {{ return {body.format(f'g{k}')}; }}" for k in range(count))


def test_a_function_is_built_for_only_so_many_shapes():
    source = levels(
        "def g0(a, n) { return a + 1; }", "a + sum({0}(cbind(a, a), n)) + sum({0}(rbind(a, a), n))", 14
    )
    names = [op.sym_name.data for op in module_of(source + "print(g14([1.0], 1));").ops]
    assert 0 < sum(name.startswith("g4_") for name in names) <= 12


def test_a_function_that_needs_constants_is_copied_only_so_often(monkeypatch):
    monkeypatch.setattr(functions, "MOST_COPIES", 40)
    source = levels("def g0(a, n) { return a + sum(a, n); }", "{0}({0}(a, n), n)", 30)
    error = error_of(START + source + "print(g30(X, 1));")
    assert error.status == 2 and "too many paths" in error.message


def test_a_frame_that_keeps_doubling_compiles():
    doubling = "f = cbind(f, f);" * 40
    assert (
        printed(f'f = createFrame([1], "a"); if (sum([0]) > 0) {{ {doubling} }} print(1);', ["python"])
        == "1\n"
    )


def test_a_table_that_a_query_uses_twice_is_computed_once():
    joins = "".join(f", c{k + 1} AS (SELECT x.a FROM c{k} x JOIN c{k} y ON x.a = y.a)" for k in range(30))
    query = f"WITH c0 AS (SELECT a FROM t){joins} SELECT sum(a) FROM c30"
    source = f'registerView("t", createFrame([1, 2], "a")); print(as.scalar(sql("{query}")));'
    assert printed(source, ["python"]) == "3\n"
