"""What the stages `sql` and `queries` make of a script, and what is then read and imported."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import fusile
from fusile import cli
from fusile.dialects.text import parse_module
from fusile.library.files.scans import Scan
from fusile.library.frames import database

ROWS = 300_000
REPORT = """
big = readFrame($path);
registerView("big", innerJoin(big, {"key": [0, 1, 2], "name": ["zero", "one", "two"]}, "k", "key"));
registerView("totals", sql("SELECT name, sum(v) AS total FROM big GROUP BY name"));
top = order(sql("SELECT name, total FROM totals WHERE name <> 'one'"), 1, false, false);
"""


@pytest.fixture(scope="module")
def big(tmp_path_factory):
    ids, folder = np.arange(ROWS), tmp_path_factory.mktemp("it's")
    table = pa.table(
        {"id": ids, "k": ids % 3, "v": ids % 10, "unused": np.random.default_rng(0).random(ROWS)}
    )
    pyarrow.csv.write_csv(table, folder / "o'big.csv")
    pyarrow.parquet.write_table(table, folder / "o'big.parquet")
    return str(folder / "o'big")


@pytest.fixture
def seen(monkeypatch):
    """The queries that run, and the columns that files are asked for."""
    events = {"queries": [], "streamed": set(), "loaded": set()}

    def watch(owner, name, note):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, **named: (note(*given), original(*given, **named))[1])

    watch(database, "_attempt", lambda _, text, *__: events["queries"].append(text))
    watch(Scan, "query", lambda _, labels: events["streamed"].update(labels))
    watch(Scan, "table", lambda scan, labels=None: events["loaded"].update(labels or scan.schema.names))
    return events


@pytest.mark.parametrize("extension", [".csv", ".parquet"])
def test_one_query_streams_the_columns_that_it_uses(big, seen, extension):
    top = fusile.run(source=REPORT, args={"path": big + extension}, outputs=["top"])["top"]
    assert top.to_pydict() == {"name": ["two", "zero"], "total": [450_000, 450_000]}
    assert (seen["streamed"], seen["loaded"]) == ({"k", "v"}, set())
    assert not any("row_number" in query for query in seen["queries"])


@pytest.mark.parametrize("items", ["*", "big.*, 1 AS one"])
def test_a_star_reads_only_the_columns_that_are_used(big, seen, items):
    script = f"""registerView("big", readFrame($path));
        r = sql("SELECT {items} FROM big WHERE k = 1")[, "big.v"];"""
    found = fusile.run(source=script, args={"path": big + ".parquet"}, outputs=["r"])["r"]
    assert (found["big.v"][:3].to_pylist(), seen["streamed"]) == ([1, 4, 7], {"k", "v"})


def test_a_shared_frame_is_read_once_and_pruned(big, seen):
    script = """
    f = readFrame($path);
    wide = cbind(f[10:, ], {"one": fill(1, nrow(f) - 10, 1)});
    registerView("wide", wide);
    total = 0;
    for (i in 1:2) total = total + as.scalar(sql("SELECT sum(k * one) FROM wide")) + as.scalar(f[i, "id"]);
    """
    found = fusile.run(source=script, args={"path": big + ".parquet"}, outputs=["total"])
    assert found["total"] == 2 * (ROWS - 9) + 3
    assert (seen["streamed"], seen["loaded"]) == (set(), {"id", "k"})


def test_a_streamed_file_keeps_its_order_and_reports_its_faults(big, tmp_path):
    script = """registerView("f", readFrame($path)); r = sql("SELECT id FROM f ORDER BY k");"""
    found = fusile.run(source=script, args={"path": big + ".csv"}, outputs=["r"], threads=4)["r"]
    assert np.array_equal(found["id"], np.argsort(np.arange(ROWS) % 3, kind="stable"))
    with open(big + ".csv") as file:
        lines = file.readlines()
    lines[200_000] = "199999,two,9,0.5\n"
    (tmp_path / "bad.csv").write_text("".join(lines))
    with pytest.raises(fusile.ScriptError, match=r"bad.csv\D+200001\D+2\b"):
        fusile.run(source=script, args={"path": str(tmp_path / "bad.csv")}, outputs=["r"])


def test_a_long_chain_is_cut_into_several_queries(seen):
    step = 'registerView("f", f); f = sql("SELECT f.a + 1 AS a FROM f WHERE f.a > 0");'
    assert fusile.run(source='f = {"a": [1]};' + step * 60, outputs=["f"])["f"].to_pydict() == {"a": [61]}
    assert 1 < len(seen["queries"]) < 10


def test_duckdb_gets_the_number_of_threads(monkeypatch):
    found, connect = [], database.connect

    def noting(*paths):
        connection = connect(*paths)
        found.extend(connection.sql("SELECT current_setting('threads')").fetchall()[0])
        return connection

    monkeypatch.setattr(database, "connect", noting)
    fusile.run(source='r = sql("SELECT 1");', threads=7)
    assert found == [7]


def test_explain_shows_ir_that_can_be_read_back(tmp_path, capsys):
    (tmp_path / "q.daph").write_text(
        """registerView("f", {"a": [1, 2], "é\\n": ["x", "y"]});
        registerView("p", sql("SELECT f.a, count(g.a) AS n FROM f, f g WHERE f.a > 0 GROUP BY f.a"));
        print(sql("SELECT *, rank() OVER (ORDER BY a) AS r, DATE '2024-01-31' AS `é\\n`
            FROM p LIMIT ?", 1));""",
        encoding="utf-8",
    )
    assert cli.main(["run", "--explain", "sql", str(tmp_path / "q.daph")]) == 0
    out, err = capsys.readouterr()
    assert out == "Frame(1x4, [p.a:int64_t, p.n:int64_t, r:int64_t, é\n:date])\n1 2 1 2024-01-31\n"
    text = err[err.index("builtin.module") :].strip()
    assert all(f"frame.{name} " in text for name in ("join", "filter", "group", "project", "query"))
    assert '!frame.frame<"f.a": si64, "n": si64>' in text and "frame.sql" not in text
    assert str(parse_module(text)) == text


def test_a_warm_run_imports_no_compiler(big, tmp_path):
    (tmp_path / "report.daph").write_text(REPORT + "print(top);")
    arguments = ["run", str(tmp_path / "report.daph"), f'path="{big}.parquet"']
    assert cli.main(arguments) == 0
    command = [sys.executable, "-X", "importtime", "-m", "fusile", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "two 450000" in done.stdout and "duckdb" in imported
    assert not imported & {"fusile.library.frames.sql", "xdsl", "lark", "pandas"}


class TestReleasedText:
    FOLDER = Path(__file__).parent / "released"

    @pytest.mark.parametrize("stage", ["parse", "sql"])
    def test_it_opens_whole(self, stage):
        text = (self.FOLDER / f"frames.{stage}.mlir").read_text().strip()
        assert str(parse_module(text)) == text

    def test_its_queries_are_lowered_from_their_text(self, capsys):
        assert cli.main(["opt", "-p", "sql,queries", str(self.FOLDER / "frames.parse.mlir")]) == 0
        lowered = capsys.readouterr().out
        assert "WITH RECURSIVE" in lowered and "frame." not in lowered
        assert cli.main(["opt", "-p", "queries", str(self.FOLDER / "frames.sql.mlir")]) != 0
        assert "start from the stage `parse`" in capsys.readouterr().err
