"""Row filters and frames with `--distributed`, on Dask's threads. One machine gives the right answers."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from fusile.cluster import connection, session, tables
from fusile.cluster.split_frames import SplitFrame
from fusile.library.files import scans

ROWS = 60_000
chance = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "n": np.arange(ROWS),
        "x": chance.integers(-800, 800, ROWS) / 8,
        "y": chance.integers(0, 9, ROWS),
        "gap": pd.array([None if n % 50_000 == 49_999 else n % 7 for n in range(ROWS)], "Int64"),
        "s": chance.choice(["north", "south, east", "NA"], ROWS),
        "day": (np.datetime64("2024-01-01") + chance.integers(0, 366, ROWS)).astype(object),
    }
)


def save(name):
    if name == "t.csv":
        TABLE.to_csv(name, index=False, na_rep="NA")
    elif name == "t.parquet":
        TABLE.to_parquet(name, row_group_size=7000)
    else:
        TABLE.to_parquet(name, partition_cols=["y"])


@pytest.fixture(autouse=True)
def only_tiny_frames_go_to_the_client(monkeypatch):
    monkeypatch.setattr(tables, "SMALL", 10_000)


@pytest.fixture
def any_gather_warns(monkeypatch):
    monkeypatch.setattr(session, "_LARGE", 20_000)


@pytest.fixture(params=["with room", "streaming"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(connection, "_KEPT_SHARE", 0.5 * (request.param == "with room"))


def agreed(run, source):
    """The warnings on a cluster."""
    done = run(source, "--distributed")
    assert done.out == run(source).out
    return done.err


@pytest.mark.usefixtures("any_gather_warns", "either_way")
@pytest.mark.parametrize(
    "condition",
    [
        "Z[, 1] > 0",
        "Z[, 0] < 100",
        "Z[, 0] == 59999",
        "Z[, 0] >= 0",
        "rand(60000, 1, 0.0, 1.0, 1, 7) < 0.8",
    ],
)
def test_a_row_filter_stays_on_the_workers(run, condition):
    np.save("Z.npy", TABLE[["n", "x", "y"]].to_numpy())
    source = f"""
        Z = readMatrix("Z.npy");
        keep = {condition};
        train = Z[[keep, ]]; test = Z[[keep == 0, [0, 1, 1] ]]; y = Z[, 2][[keep, ]];
        print(nrow(train)); print(nrow(test)); print(sum(test));
        print(t(train) @ y); print(train[nrow(train) - 1, ]);
    """
    assert agreed(run, source) == ""


def test_filters_of_other_matrices(run):
    np.save("Z.npy", TABLE[["n", "x", "y"]].to_numpy())
    source = """
        Z = readMatrix("Z.npy");
        print(reshape(["a", "b", "c", "d"], 2, 2)[[[0, 1], ]]); print([7][[[0], ]]);
        print([1, 2][[[0, 0], ]]);        print(sum(t(Z)[[[1, 0, 1], ]], 0));
        for (i in 1:3) { Z = Z[[Z[, 2] != i, ]]; print(sum(Z)); }
    """
    agreed(run, source)
    source = 'Z = readMatrix("Z.npy"); print(sum(Z[[Z[, 2], ]]));'
    assert "only 0 and 1" in run(source, "--distributed", status=3).err


@pytest.mark.usefixtures("any_gather_warns")
def test_a_large_gather_warns_once_for_its_line(run):
    np.save("Z.npy", TABLE[["n", "x", "y"]].to_numpy())
    source = 'Z = readMatrix("Z.npy");\nfor (i in 1:2)\n print(order(Z * i, 1, true, false)[0, 1]);'
    (warning,) = re.findall(r"\[warning\].*", agreed(run, source))
    assert re.match(r"\[warning\]: script.daph:3:\d+: 1 MiB in one process: .*gathered", warning)


@pytest.mark.usefixtures("any_gather_warns", "either_way")
@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "folder"])
def test_filters_and_projections_of_frames(run, monkeypatch, name):
    save(name)
    source = f"""
        F = readFrame("{name}");
        G = F[[as.matrix(F[, "x"]) > -90, ]];
        print(nrow(G)); print(G[100:103, ]); print(sum(as.matrix<f64>(G[, 0:2]), 1));
        print(F[[as.matrix(F[, "n"]) == 59999, ]]); print(F[[as.matrix(F[, "n"]) < 0, ]]);
        registerView("g", G);
        H = sql("SELECT n, x * 2 AS z, upper(s) AS s, day + 1 AS due FROM g WHERE n > 15000 AND y <> ?", 3);
        print(nrow(H)); print(H[nrow(H) - 2:, ]); print(sum(as.matrix(H[, "z"])));
        print(sum(as.matrix<f64>(cbind(G[, "y"], G[, "n"])), 1)); print(nrow(rbind(G, G)));
        write(H, "h.csv", header=true); write(G, "g.parquet");
    """
    with monkeypatch.context() as patch:
        patch.setattr(scans.Scan, "table", None)
        done = run(source, "--distributed")
    written = Path("h.csv").read_text(), Path("h.csv.meta").read_text(), pq.read_table("g.parquet")
    assert done.out == run(source).out and done.err == ""
    assert written == (Path("h.csv").read_text(), Path("h.csv.meta").read_text(), pq.read_table("g.parquet"))


@pytest.mark.parametrize(
    "query",
    [
        "SELECT sum(x) AS v FROM f",
        "SELECT v FROM (SELECT max(x) AS v FROM f) WHERE v > 0",
        "SELECT y AS v FROM f GROUP BY y",
        "SELECT DISTINCT y AS v FROM f",
        "SELECT x AS v FROM f LIMIT 5",
        "SELECT x AS v FROM f ORDER BY x, n",
        "SELECT row_number() OVER () AS v FROM f",
        "SELECT x AS v FROM f WHERE x > (SELECT avg(x) FROM f)",
        "SELECT a.x AS v FROM f AS a JOIN f AS b ON a.n = b.n + 30000",
        "SELECT 1 AS v FROM f UNION ALL SELECT 2",
    ],
)
def test_a_query_that_combines_rows_sees_them_all(run, query):
    save("t.parquet")
    source = f"""
        F = readFrame("t.parquet"); registerView("f", F); print(nrow(F[[as.matrix(F[, "x"]) > 0, ]]));
        V = as.matrix<f64>(sql("{query}")); print(nrow(V)); print(sum(V * seq(1.0, nrow(V))));
    """
    assert "the query combines rows" in run(source, "--distributed", "--explain", "cluster").err
    agreed(run, source)


@pytest.mark.usefixtures("either_way")
def test_a_random_filter_picks_its_rows_once(run):
    save("t.parquet")
    source = """
        registerView("f", readFrame("t.parquet")); R = sql("SELECT n, x FROM f WHERE random() < 0.9");
        print(sum(as.matrix(R[, "n"])) == sum(as.matrix<f64>(R[, 0:2])[, 0]));
    """
    assert run(source, "--distributed").out == "1\n"


@pytest.mark.usefixtures("any_gather_warns")
def test_what_the_client_must_read_or_gather_warns(run):
    save("t.csv")
    source = (
        'F = readFrame("t.csv");\nG = F[[as.matrix(F[, "x"]) > 0, ]];\nprint(order(G, 1, true, false)[0, ]);'
    )
    assert re.search(r"script.daph:3:\d+: .* the client needs the frame's rows", agreed(run, source))
    with open("t.csv", "a") as file:
        file.write('1,2,3,4,"two\nlines",2024-01-01\n')
    assert re.search(r"script.daph:1:\d+: .* the client holds what it has read", agreed(run, source))


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ('print(sum(as.matrix<si64>(F[, "gap"])));', "NULL in row 49999"),
        ('print(nrow(F[[as.matrix(F[, "y"]), ]]));', "only 0 and 1"),
        ("print(nrow(F[[[1, 0], ]]));", "must be 60000x1"),
        ('registerView("f", F); print(sql("SELECT CAST(day AS INT) AS v FROM f"));', "the query failed"),
    ],
)
def test_errors_are_those_of_one_machine(run, name, statement, words):
    save(name)
    source = f'F = readFrame("{name}");\n{statement}'
    error = run(source, "--distributed", status=3).err
    assert words in error and error == run(source, status=3).err


@pytest.mark.usefixtures("either_way")
def test_a_frame_outlives_the_file_that_it_replaces(run, monkeypatch):
    source = """
        F = readFrame("t.parquet"); G = F[[as.matrix(F[, "x"]) > -90, ]];
        write(G, "t.parquet"); print(sum(as.matrix(F[, "n"]))); print(sum(as.matrix(G[, "n"])));
    """
    save("t.parquet")
    with monkeypatch.context() as patch:
        patch.setattr(SplitFrame, "table", None)
        printed = run(source, "--distributed").out
    kept = TABLE["n"][TABLE["x"] > -90]
    assert printed == f"{TABLE['n'].sum()}\n{kept.sum()}\n"
    assert pq.read_table("t.parquet")["n"].to_pylist() == kept.tolist()


def test_a_missing_number_in_another_spelling(run):
    save("t.csv")
    source = 'print(aggMin(as.matrix(readFrame("t.csv", missing="-100")[, "x"]), skipNan=true));'
    assert run(source, "--distributed").out == "-99.875\n"
