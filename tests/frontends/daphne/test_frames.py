"""Frames in scripts. Each runs with its columns known at compile time, and again with them hidden."""

import numpy as np
import pandas as pd
import pytest

import fusile

FRAMES = """
f = {"k": [2, 1, 2, 3], "x": [0.5, 1.5, 2.5, 3.5], "s": ["b", "a", "a", "c"]};
g = {"j": [2, 4, 2, 1], "y": [10, 20, 30, 40]};
"""
HIDE = 'if (now() < 0) { f = {"other": [1]}; g = f; }\n'


@pytest.fixture(params=["", HIDE], ids=["known", "hidden"])
def prints(request, capsys):
    def check(expected):
        """Takes the text that each expression prints, with `|` for line breaks."""
        fusile.run(source=FRAMES + request.param + "".join(_printing(code) for code in expected))
        found = capsys.readouterr().out.replace("\n", "|").replace("int64_t", "i").replace("std::string", "s")
        assert dict(zip(expected, found.split("|~|"))) == expected

    return check


def _printing(code):
    statements, _, expression = code.rpartition("; ")
    return f'{statements + ";" * bool(statements)} print({expression}); print("~");\n'


def test_indexing_and_casts(prints):
    prints(
        {
            'f[1:3, "s"]': "Frame(2x1, [s:s])|a|a",
            "f[-1, -2:]": "Frame(1x2, [x:double, s:s])|3.5 c",
            "f[ [3, -4], [2, 0, -1] ]": "Frame(2x3, [s:s, k:i, col_2:s])|c 3 c|b 2 b",
            "g[0:1, seq(1, 0, -1)]": "Frame(1x2, [y:i, j:i])|10 2",
            "f[[ [0, 1, 0, 1], ]][, 0]": "Frame(2x1, [k:i])|1|3",
            'f[0, ["s", "k"]]': "Frame(1x2, [s:s, k:i])|b 2",
            'names = ["s", "k"]; names[0, 0] = ["x"]; f[0, names]': "Frame(1x2, [x:double, k:i])|0.5 2",
            "f[0, reverse(getColLabels(f))]": "Frame(1x3, [s:s, x:double, k:i])|b 0.5 2",
            "getColLabels(g)": "DenseMatrix(2x1, s)|j|y",
            'cbind(f[0, "s"], g[0, ], f[0, "k"])': "Frame(1x4, [s:s, j:i, y:i, k:i])|b 2 10 2",
            "rbind(g[3, ], g[0, ], g[1, ])": "Frame(3x2, [j:i, y:i])|1 40|2 10|4 20",
            "f[0:2, 1:1]": "Frame(2x0, [])||",
            "f[1:1, 0]": "Frame(0x1, [k:i])",
            'cbind(setColLabelsPrefix(setColLabelsPrefix(g, "p"), "q"), f)[0, "q.*"]': (
                "Frame(1x2, [q.j:i, q.y:i])|2 10"
            ),
            "as.matrix<f32>(f[0:2, 0:2])": "DenseMatrix(2x2, float)|2 0.5|1 1.5",
            "as.matrix<str>(f[0, ])": "DenseMatrix(1x3, s)|2 0.500000 b",
            'as.matrix(f[0, "x"])': "DenseMatrix(1x1, double)|0.5",
            "as.scalar<si64>(f[3, 1])": "3",
            'as.matrix<si8>({"n": ["12 kg", "-3"]})': "DenseMatrix(2x1, int8_t)|12|-3",
            "as.frame([1, 2](1, 2))": "Frame(1x2, [col_0:i, col_1:i])|1 2",
            'as.frame("text")': "Frame(1x1, [col_0:s])|text",
            "createFrame([true, false])": "Frame(2x1, [col_0:bool])|1|0",
            'nrow(f) + "," + ncol(f) + "," + ncell(g)': "4,3,8",
            "typeOf(g)": "Frame(4x2, [j:i, y:i])",
        }
    )


def test_built_ins(prints):
    prints(
        {
            'setColLabels(g[0, ], "a", "b")': "Frame(1x2, [a:i, b:i])|2 10",
            "rbind(g[3, ], g[0:2, ])": "Frame(3x2, [j:i, y:i])|1 40|2 10|4 20",
            "order(f, 2, 1, true, false, false)[, 1]": "Frame(4x1, [x:double])|2.5|1.5|0.5|3.5",
            "t(order(f, 0, false, true))": "DenseMatrix(1x4, ui)|3 0 2 1",
            "cartesian(f[0:2, 2], g[0:2, 1])": "Frame(4x2, [s:s, y:i])|b 10|b 20|a 10|a 20",
            'innerJoin(f, g, "k", "j")[, 2:]': (
                "Frame(5x3, [s:s, j:i, y:i])|b 2 10|b 2 30|a 1 40|a 2 10|a 2 30"
            ),
            'leftOuterJoin(f[3, ], g, "k", "j")[, 2:]': "Frame(1x3, [s:s, j:i, y:i])|c nan nan",
            "fullOuterJoin(f[1:, 0], g[0:2, 0], 0, 0)": "Frame(4x2, [k:i, j:i])|1 nan|2 2|3 nan|nan 4",
            'antiJoin(f, f[0:2, ], "k", "s", "k", "s")[, 1]': "Frame(2x1, [x:double])|2.5|3.5",
            'keys, places = semiJoin(g, f, "j", "k"); keys': "Frame(3x1, [j:i])|2|2|1",
            "t(places)": "DenseMatrix(1x3, ui)|0 2 3",
            's, rows = groupJoin(f[1:, ], g, "k", "j", "y"); s': "Frame(2x2, [k:i, SUM(y):i])|1 40|2 40",
            "t(rows)": "DenseMatrix(1x2, ui)|0 1",
            'groupSum(f, "s", "x")': "Frame(3x2, [s:s, SUM(x):double])|a 4|b 0.5|c 3.5",
            "intersect(f[, 0], g[, 0])": "Frame(2x1, [k:i])|1|2",
            "merge(f[, 0], g[, 0])": "Frame(4x1, [k:i])|1|2|3|4",
            "except(f[, 0], g[, 0])": "Frame(1x1, [k:i])|3",
        }
    )


def test_views(prints):
    prints(
        {
            'registerView("v", g); sql("SELECT sum(v.y) FROM v")': "Frame(1x1, [sum(v.y):i])|100",
            'if (now() > 0) registerView("v", g[0, ]); sql("SELECT y FROM v")': "Frame(1x1, [y:i])|10",
            'if (now() < 0) registerView("v", f); sql("SELECT j FROM v")': "Frame(1x1, [j:i])|2",
            'registerView("w", g[, 1]); for (i in 1:3) registerView("w", sql("SELECT y * 2 AS y FROM w")); '
            'sql("SELECT max(y) AS y FROM w")': "Frame(1x1, [y:i])|320",
            'registerView("u", g); for (i in 1:2) '
            'registerView("u", sql("SELECT u.y FROM u WHERE u.y > 20")); '
            'sql("SELECT * FROM u")': "Frame(2x1, [u.y:i])|30|40",
            "total = 0; for (i in 1:2) "
            'total = total + as.scalar<si64>(sql("SELECT y FROM w LIMIT 1 OFFSET " + i)); total': "400",
        }
    )


def test_frames_pass_through_loops_and_functions(capsys):
    script = """
    def widen(frame_, n) { for (i in 1:n) frame_ = cbind(frame_, {"c" + i: [i * 0.5]}); return frame_; }
    def depth(frame_, n: si64) -> si64 {
        registerView("v", frame_);
        if (n == 0) return as.scalar<si64>(sql("SELECT count(*) FROM v"));
        return depth(rbind(frame_, frame_), n - 1);
    }
    print(widen({"a": [1]}, 2));
    rows = g[0, ];
    for (i in 1:3) rows = rbind(rows, g[i, ]);
    print(sum(as.matrix(rows)));
    print(depth(g, 3));
    for (c in 0:1) print(as.scalar(g[1, c]) / 3);
    cells = [1, 2];
    kept = createFrame(cells);
    for (i in 0:1) cells[i, 0] = [9];
    print(as.scalar(kept[1, 0]) + sum(cells));
    """
    fusile.run(source=FRAMES + script)
    expected = "Frame(1x3, [a:int64_t, c1:double, c2:double])\n1 0.5 1\n109\n32\n1\n6\n20\n"
    assert capsys.readouterr().out == expected


def test_operators_work_column_by_column():
    script = 'half = f[, 0:2] / 2; marked = f + "!"; same = as.frame(fill(7, 1, now() > 0 ? 2 : 1)) % 4;'
    found = fusile.run(source=FRAMES + script + "rest = 4 - f[0, 0:2];")
    assert found["rest"].to_pydict() == {"k": [2], "x": [3.5]}
    assert found["half"].to_pydict() == {"k": [1, 0, 1, 1], "x": [0.25, 0.75, 1.25, 1.75]}
    assert found["marked"].to_pylist()[0] == {"k": "2!", "x": "0.500000!", "s": "b!"}
    assert found["same"].to_pydict() == {"col_0": [3], "col_1": [3]}


def test_grouped_aggregates():
    rng = np.random.default_rng(0)
    cells, ids = rng.integers(-9, 9, (40, 2)), rng.integers(0, 3, (40, 1))
    names = {"sum": "sum", "aggMin": "min", "aggMax": "max", "mean": "mean", "var": "var", "stddev": "std"}
    script = "".join(f"{name}_ = {name}(X, ids, 3);" for name in [*names, "count"])
    found = fusile.run(
        source=script + "gaps = aggMax(X * 1.0, ids, 4);", inputs={"X": cells, "ids": ids}, outputs=None
    )
    groups = pd.DataFrame(cells).groupby(ids[:, 0])
    for name, method in (names | {"count": "count"}).items():
        expected = getattr(groups, method)(**({"ddof": 0} if method in ("var", "std") else {})).to_numpy()
        assert np.allclose(found[f"{name}_"], expected) and found[f"{name}_"].dtype == expected.dtype
    assert np.isnan(found["gaps"]).sum(axis=1).tolist() == [0, 0, 0, 2]


def test_null_in_matrices(capsys):
    script = 'h = leftOuterJoin(g[0:2, ], f[0, ], "j", "k"); print(as.matrix<f64>(h[1, 2:4]));'
    with pytest.raises(fusile.ScriptError, match="column `k` is NULL in row 1"):
        fusile.run(source=FRAMES + script + 'print(as.matrix(h[, "s"])); print(as.matrix(h[, "k"]));')
    assert (
        capsys.readouterr().out == "DenseMatrix(1x2, double)\nnan nan\nDenseMatrix(2x1, std::string)\nb\n\n"
    )


@pytest.mark.parametrize(
    ("code", "status", "message"),
    [
        ('print(f[,["k", "xx"]]);', 2, "no column `xx`; did you mean `x`"),
        ('print(f[, "X"]);', 2, "no column `X`; did you mean `x`"),
        ("print(f[, 3]);", 3, "out of bounds"),
        ("print(f[, [0, 3] ]);", 3, "out of bounds"),
        ("print(f[4, ]);", 3, "out of bounds"),
        ("print(f[[ [1, 0], ]]);", 3, "must be 4x1, but is 2x1"),
        ("print(f[[ , [1, 0, 1] ]]);", 2, "only the rows"),
        ('h = {"a": [1, 2], "b": [1]};', 3, "`b` of the frame must be 2x1, but is 1x1"),
        ('h = {"a": [1], "a": [1]};', 3, "`a` would occur 2 times"),
        ('h = {"a": 1};', 2, "must be a matrix"),
        ('h = createFrame([1], [2], "a");', 1, "one for each"),
        ('print(setColLabels(g, "a"));', 2, "2 columns, but 1 labels"),
        ("h = cbind(f, g[0, ]);", 3, "equal heights"),
        ("print(cartesian(f, f));", 3, "labels must differ"),
        ("print(rbind(f[, 0], g[, 0]));", 3, "equal labels"),
        ("print(rbind(f, [1]));", 2, "must be a frame"),
        ('print(innerJoin(f, g, "s", "j"));', 2, "cannot compare str and si64"),
        ("print(as.f64(g));", 2, "cannot be cast"),
        ("print(as.scalar(g));", 3, "1x1"),
        (HIDE + "print(as.matrix(f));", 3, "such as `<si64>`"),
        (HIDE + 'registerView("v", g); print(sql("SELECT yy FROM v"));', 3, "did you mean `y`"),
        ('if (now() < 0) registerView("v", g); print(sql("SELECT y FROM v"));', 3, "has not been registered"),
        ('registerView("v", g); print(sql("SELECT v.j AS a, v.y AS a FROM v"));', 3, "labels must differ"),
        ('q = "SELECT y FROM w"; print(sql(q));', 2, "query:1:15: there is no view `w`"),
        (
            'registerView("v", g); for (i in 1:2) { print(sql("SELECT * FROM v")); registerView("v", f); }',
            3,
            "labels or types have changed",
        ),
        (
            'registerView("v", f); for (i in 1:2) { registerView("v", g); if (i) sql("SELECT k FROM v"); }',
            2,
            "no column `k`",
        ),
        ("print(sum([1, 2], [0, 2], 2));", 3, "group 2 is out of bounds"),
    ],
)
def test_errors(code, status, message):
    with pytest.raises(fusile.ScriptError, match=message) as caught:
        fusile.run(source=FRAMES + code)
    assert caught.value.status == status
    assert caught.value.position.line >= 4


def test_an_error_points_into_the_query():
    script = 'registerView("f", f);\nr = sql("SELECT f.k FROM f\n  WHERE f.s = \\"a\\" AND f.kk > 1");'
    with pytest.raises(fusile.ScriptError, match="did you mean `k`") as caught:
        fusile.run(source=FRAMES + script)
    assert (caught.value.status, caught.value.position[1:]) == (2, (6, 25))


def test_literal_positions_keep_the_column_types_known(capsys):
    fusile.run(source=FRAMES + "print(as.matrix(f[0, [0, -2] ])); print(f[0, [1, 0] ] + 1);")
    assert capsys.readouterr().out.splitlines() == [
        *("DenseMatrix(1x2, int64_t)", "2 0"),
        *("Frame(1x2, [x:double, k:int64_t])", "1.5 3"),
    ]
