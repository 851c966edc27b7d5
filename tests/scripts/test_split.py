"""Python, machine code and any mixture of them give the same results, and each runs what it should."""

import contextlib
import io
import logging
import tracemalloc

import numpy as np
import pytest
from daphne import MODES, error_of, module_of, printed, run_in
from split_programs import RESULTS, random_script

import fusile
from fusile.analysis import costs
from fusile.dialects import array, snapshot
from fusile.errors import CompilerBugWarning
from fusile.scripts import lowering, running


@pytest.fixture
def compiled(caplog):
    """The lines from which parts have become machine code."""
    caplog.set_level(logging.INFO, "fusile.compiler")
    return lambda: [int(each.rpartition(":")[2]) for each in caplog.messages if "machine code" in each]


@pytest.fixture
def modules(monkeypatch):
    """Of the parts that are compiled, after the last stage."""
    found, part_code = [], lowering.part_code
    monkeypatch.setattr(
        lowering, "part_code", lambda module, *rest: found.append(module) or part_code(module, *rest)
    )
    return found


def count(module, kind):
    return sum(isinstance(op, kind) for op in module.walk())


def failures(module):
    return [op for op in module.walk() if isinstance(op, array.CheckOp) and op.form.exit >= 0]


@pytest.mark.parametrize(
    ("seed", "mode"),
    [*((seed, "python") for seed in range(12)), (3, "native"), (7, "worthwhile"), (10, "worthwhile")],
)
def test_random_scripts_agree_with_numpy(seed, mode, monkeypatch):
    # So parts take over in the middle of loops.
    monkeypatch.setattr(costs, "LOADING_LLVM", 60 * costs.MICROSECOND)
    monkeypatch.setattr(costs, "REPAID_OVER_RUNS", 10**9)
    source, in_numpy = random_script(seed)
    A, B = np.random.default_rng(seed).normal(size=(2, 12, 10))
    inputs = {"A": A[::-1], "B": np.asfortranarray(B), "k": 5 * seed, "s": 0.3, "w": "a"}
    (wanted, text), (output, found) = in_numpy(**inputs), run_in(mode, source, inputs=inputs, outputs=RESULTS)
    assert output == text
    for name in RESULTS:
        np.testing.assert_allclose(found[name], wanted[name], 1e-6, 1e-8, err_msg=name)


def test_only_what_is_worth_it_is_compiled(compiled):
    source = """
        small = fill(1.0, 10, 10) * 2.0;
        for (i in 1:20) small = small + 1.0;
        n = 0; for (i in 1:1000000) n = n + i % 7;
        steps = 0; x = 27; while (x > 1) { x = x % 2 == 0 ? x / 2 : 3 * x + 1; steps = steps + 1; }
        k = 0; while (k * k < 1000000000000) k = k + 1;
        big = sum(exp(X * 0.0));"""
    cheap = fusile.run(source=source, inputs={"X": np.ones((30, 30))})
    assert (cheap["n"], cheap["steps"], cheap["k"], cheap["big"]) == (2999998, 111, 10**6, 900)
    assert compiled() == [4, 6]
    assert fusile.run(source=source, inputs={"X": np.ones((1500, 1500))})["big"] == 1500**2
    assert compiled() == [4, 6, 7]


def test_a_size_that_comes_from_data_is_seen_before_the_work(compiled):
    source = "n = sum(X);\ntotal = sum(sqrt(seq(1.0, n, 1.0)) > 0.0);"
    assert fusile.run(source=source, inputs={"X": np.full((2, 2), 1e6)}, outputs=["total"]) == {"total": 4e6}
    assert compiled() == [2]


def test_sizes_at_run_time_remove_checks_and_other_sizes_get_variants(modules):
    source = "s = 0.0; for (i in 0:n - 1:1) s = s + as.scalar(X[i, 0] * X[i, 1]);"
    X = np.arange(40.0).reshape(20, 2)
    assert run_in("native", source, inputs={"X": X, "n": 20})[1]["s"] == X[:, 0] @ X[:, 1]
    assert [failures(module) for module in modules if count(module, array.LoopOp)] == [[]]
    before = len(modules)
    assert run_in("native", source, inputs={"X": X[:15], "n": 12})[1]["s"] == X[:12, 0] @ X[:12, 1]
    assert len(modules) == before
    assert (
        error_of(source, "native", inputs={"X": X, "n": 21}).message == "row 20 is out of bounds for 20 rows"
    )


def test_a_product_that_turns_out_to_be_with_a_vector_fuses(modules):
    X = np.arange(600.0).reshape(30, 20)
    for columns in (1, 20):
        found = run_in("native", "Y = X @ t(X[0:k, ]);", inputs={"X": X, "k": columns})[1]
        np.testing.assert_array_equal(found["Y"], X @ X[:columns].T)
        assert bool(count(modules[-1], array.LaunchOp)) == (columns == 1)


def test_a_call_of_python_does_not_stop_fusion_but_the_clock_does(modules):
    source = "T = exp(X) * 2.0; U = T + 1.0; {}; total = sum(U * U);"
    inputs = {"X": np.zeros((40, 50)), "w": "a"}
    for between, launches in (("print(upper(w))", 1), ("print(now() > 0)", 2)):
        modules.clear()
        assert run_in("native", source.format(between), inputs=inputs, outputs=["total"])[1] == {
            "total": 18000
        }
        assert sum(count(module, array.LaunchOp) for module in modules) == launches


def test_an_update_between_a_statement_and_its_reader_is_not_crossed():
    source = "A = X + 0.0; T = A * 2.0; print(upper(w)); A[0, 0] = [5.0]; print(sum(T + A));"
    assert printed(source, inputs={"X": np.ones((40, 50)), "w": "a"}) == "A\n6004\n"


@pytest.mark.parametrize("mode", MODES)
def test_errors_name_their_place_in_either_tier(mode):
    source = "X = fill(1.0, 3, 3);\nfor (i in 0:5) {\n  X = X + 1.0;\n  print(%s);\n}"
    check = error_of(source % "X[i, 0]", mode)
    assert (check.status, check.position[1:], check.source_line) == (3, (4, 10), "  print(X[i, 0]);")
    routine = error_of(source % "solve(X, X[, 0])", mode)
    assert (routine.status, routine.position[1:]) == (3, (4, 9))
    memory = error_of(
        "n = 1;\nX = fill(1.0, k, k);\nX[0, 0] = [2.0];\nprint(X[n, ]);", mode, inputs={"k": 2**24}
    )
    assert memory.message.startswith("out of memory") and memory.position.line == 2


@pytest.mark.parametrize("mode", MODES)
def test_each_matrix_is_released_after_its_last_use(mode):
    step = "Y = X + 1.0; w = upper(w); if (i % 3 == 0) { X = t(Y) + 0.0; continue; } X = cumSum(Y);"
    straight = "".join(f"X{n + 1} = cumSum(X{n}); w = upper(w + sum(X{n + 1}));" for n in range(8))
    source = f"X = A + 0.0; for (i in 1:40) {{ {step} }} X0 = X * 0.0; {straight}"
    inputs, peaks = {"A": np.zeros((300, 300)), "w": "a"}, []
    for config in ({}, {}, {"use_obj_ref_mgnt": False}):
        with contextlib.ExitStack() as stack:
            if peaks:  # the first run compiles
                tracemalloc.start()
                stack.callback(tracemalloc.stop)
            run_in(mode if not config else "python", source, inputs=inputs, outputs=["w"], config=config)
            peaks.append(tracemalloc.get_traced_memory()[1] / inputs["A"].nbytes)
    assert peaks[1] < 3.5 and peaks[2] > 8


def test_nesting_beyond_what_python_allows():
    loops = "".join(f"for (i{n} in 1:one) " for n in range(45))
    branches = "".join(f"if (one < {n + 2}) " for n in range(45))
    source = f"""
        def twice(n: si64) -> si64 {{ if (n <= 0) return 0; return twice(n - 1) + 2; }}
        s = 0; for (j in 1:3) {{ {loops} {branches} {{ s = s + twice(j); if (j == 2) break; s = s + 100; }} }}
        print(s);"""
    assert printed(source, ["python"], inputs={"one": 1}) == "212\n"


def test_recursion_is_deep_and_then_an_error():
    source = (
        "def depth(n: si64) -> si64 {\n if (n == 0) return 0;\n return depth(n - 1) + 1; }\nprint(depth(n));"
    )
    assert printed(source, inputs={"n": running.DEEPEST_RECURSION - 1}) == "99999\n"
    error = error_of(source, "native", inputs={"n": -1})
    assert (error.status, error.position.line) == (3, 3) and "100,000 calls" in error.message


def test_recursion_on_scalars_becomes_machine_code(compiled):
    source = """def both(n: si64, x: f32, odd: bool) -> si64, f32 {
        if (n < 2) return n / (1 - odd), x;
        a, y = both(n - 1, x + 1.0f, odd); b, z = both(n - 2, y, odd); return a + b, z; }
        count, last = both(n, 0.0f, odd);"""
    found = fusile.run(source=source, inputs={"n": 30, "odd": False})
    assert (found["count"], found["last"], compiled()) == (832040, 1346268, [1])
    error = error_of(source, "native", inputs={"n": 9, "odd": True})
    assert (error.status, error.position[1:]) == (3, (2, 29))


def test_python_takes_over_if_the_compiler_fails(monkeypatch):
    monkeypatch.setattr(lowering, "specialised", lambda *_: 1 / 0)
    output = io.StringIO()
    with (
        pytest.warns(CompilerBugWarning, match="NumPy runs the code at <source>:1"),
        contextlib.redirect_stdout(output),
    ):
        fusile.run(source="s = 0; for (i in 1:200000) s = s + i % 2; print(s);")
    assert output.getvalue() == "100000\n"


def test_a_snapshot_is_the_same_program():
    module = module_of(
        "def f(n: si64) -> si64 { if (n < 1) return 0; return f(n - 1); }"
        'X = fill(-0.0, f(2) + 1, 3); for (i in 1:3) X = rbind(X, X * nan); print("é\\n" + sum(X));'
    )
    next(iter(module.ops)).args[0].name_hint = None
    loop = next(op for op in module.walk() if isinstance(op, array.LoopOp))
    copy, (same_loop, counter) = snapshot.loads(snapshot.dumps(module, (loop, loop.body.args[0])))
    assert str(copy) == str(module)
    assert copy.is_ancestor(same_loop) and counter is same_loop.body.args[0]
    assert [op.location for op in copy.walk()] == [op.location for op in module.walk()]
