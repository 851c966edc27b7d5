"""Ordinary files that are easy to misread."""

import csv
import decimal
import os
import subprocess
import sys
import uuid
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fusile
from fusile.library.files import reading, writing
from fusile.library.files.csv import reading as csv_reading
from fusile.library.files.description import Options
from fusile.library.files.errors import FileError
from fusile.library.frames import tables


@pytest.fixture(params=["at once", "scanned"])
def either_way(request, monkeypatch):
    if request.param == "scanned":
        monkeypatch.setattr(csv_reading, "_LARGE", 0)


def frame(path, **options):
    return tables.table_of(reading.frame(path, options=Options(**options))).to_pydict()


def saved(text, name="t.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def rows(query, **files):
    views = "".join(f'registerView("{view}", readFrame("{name}"));' for view, name in files.items())
    return [tuple(row.values()) for row in fusile.run(source=f'{views} R = sql("{query}");')["R"].to_pylist()]


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("n,v\n1,NA\n2,NA\n3,90\n4,N/A\n5,\\N\n", [None, None, 90, None, None]),
        ("n,v\n1,NULL\n2,0.5\n3,#N/A\n", [None, 0.5, None]),
        ("n;v\n1;NA\n2;0,5\n", [None, 0.5]),
        ("n,v\n1,NA\n2,true\n", [None, True]),
        ("n,v\n1,NA\n2,NA\n", [None, None]),
        ("n,v\n1,NA\n2,DE\n3,\n", ["NA", "DE", None]),
        ("n,v\n1,None\n2,Mild\n", ["None", "Mild"]),
        ('n,v\n1,""\n2,\n3,x\n', ["", None, "x"]),
        ('n,v\n1, ""\n2, \n3,"x\ny"\n', ["", None, "x\ny"]),
        ('n,v\n1,""\n2,5\n', [None, 5]),
        ('"n","v"\n"1",""\n"",""\n"2","x"\n', [None, "x"]),
        ('n,v\n1,x\n,""\n,\n', ["x", ""]),
        ("n,v\n1,2\nNA,NA\n", [2, None]),
        ('n,v\n1,"1,200 kg"\n2,30 kg\n', ["1,200 kg", "30 kg"]),
    ],
)
def test_empty_cells(text, expected):
    assert repr(frame(saved(text))["v"]) == repr(expected)


@pytest.mark.usefixtures("either_way")
def test_several_spellings_for_missing():
    saved('n,v,s\n1,-,"-"\n2,-,x\n3,?,?\n4,-999,NA\n5,7,y\n')
    with pytest.raises(FileError, match='line 2, column 2: "-" is not a number; `missing="-"`'):
        frame("t.csv")
    with pytest.raises(FileError, match=r'line 4, column 2: .* `missing=\["-", "\?"\]`'):
        frame("t.csv", missing="-")
    found = fusile.run(source='R = readFrame("t.csv", missing=["-", "?", "-999"]);')["R"].to_pydict()
    assert found["v"] == [None] * 4 + [7] and found["s"] == [None, "x", None, "NA", "y"]


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("text", ["n,v\n1,-999.00\n2,0.5\n3,-9.90\n", "n;v\n1;-999,0\n2; 0,5\n3;-9,9\n"])
def test_a_missing_number_in_any_spelling(text):
    missing = "-999", "-9.9"
    assert frame(saved(text), missing=missing)["v"] == [None, 0.5, None]
    assert frame("t.csv", missing=missing, types=(("v", "f32"),))["v"] == [None, 0.5, None]
    cells = reading.dense_matrix("t.csv", type="f64", options=Options(missing=missing))
    assert repr(cells[:, 1].tolist()) == "[nan, 0.5, nan]"


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("delimiter", " ,\t")
def test_the_row_names_of_r(delimiter):
    text = '"a" "b"\n"Ann" 1.5 "x"\n"Bob" NA "y"\n'.replace(" ", delimiter)
    assert frame(saved(text, "t.txt")) == {"col_0": ["Ann", "Bob"], "a": [1.5, None], "b": ["x", "y"]}


def test_a_comment_as_wide_as_the_header():
    assert frame(saved("# Made in May, by hand\na,b\n1,2\n3,4\n")) == {"a": [1, 3], "b": [2, 4]}


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("name", ["t.csv", "t.tsv"])
def test_null_and_empty_text_survive(name, header):
    texts = [None, "x", None, "", "NA", "a\tb", None]
    for columns in ({"s": texts}, {"1": texts, "2": texts[::-1]}, {"n": list(range(7)), "s": texts}):
        writing.frame(pa.table(columns), name, header=header)
        assert frame(name) == columns
    os.remove(name + ".meta")
    assert list(frame(name).values())[1] == texts


@pytest.mark.usefixtures("either_way")
def test_two_decimal_marks():
    path = saved("a;b\n1.5;2,5\n1.25;3\n")
    with pytest.raises(FileError, match=r'line 2, column 1: "1.5" may be a number or not.*types="a:f64"'):
        frame(path)
    assert frame(path, types=(("a", "f64"),)) == {"a": [1.5, 1.25], "b": [2.5, 3]}
    assert frame(path, types=(("a", "str"),)) == {"a": ["1.5", "1.25"], "b": [2.5, 3]}
    assert reading.dense_matrix(path, type="f64").tolist() == [[1.5, 2.5], [1.25, 3]]
    with pytest.raises(FileError, match=r'line 1, column 3: "1,234" may be a fraction or thousands'):
        reading.dense_matrix(saved("1.5;2,5;1,234\n"), type="f64")
    with pytest.raises(FileError, match=r'line 3, column 2: "0,5" has another decimal mark'):
        frame(saved("n;x\n" + "".join(f"1;{n}.5\n2;{n},5\n" for n in range(20))))


def test_an_empty_last_column_stays():
    assert (
        repr(reading.dense_matrix(saved("1.5,2,\n3,4,\n"), type="f64").tolist())
        == "[[1.5, 2.0, nan], [3.0, 4.0, nan]]"
    )
    assert frame(saved("a,b,c\n1,2,\n")) == {"a": [1], "b": [2], "c": [None]}
    assert frame(saved("a,b\n1,2,\n3,4,\n")) == {"a": [1, 3], "b": [2, 4]}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("t.csv", "'OBS' 'GPA'\n1 2.5\n2 3.5\n", {"OBS": [1, 2], "GPA": [2.5, 3.5]}),
        ("t.csv", "  x    y \n  1  2,5 \n 10 \t3,5 \n", {"x": [1, 10], "y": [2.5, 3.5]}),
        (
            "t.csv",
            "who age kg\nAnn 30 NA\nBob 4 17\n",
            {"who": ["Ann", "Bob"], "age": [30, 4], "kg": [None, 17]},
        ),
        ("t.csv", '"who" "n"\n"Ann Lee" 1\n"" 2\n', {"who": ["Ann Lee", ""], "n": [1, 2]}),
        ("t.txt", "who n\nAnn 1\nBob 2\n", {"who": ["Ann", "Bob"], "n": [1, 2]}),
        ("t.txt", "# x y\n1 2\n3 4\n", {"col_0": [1, 3], "col_1": [2, 4]}),
        ("t.txt", "a,b\n1,2\n", {"a": [1], "b": [2]}),
        ("t.tsv", "a\tb\n1,2,3\t4\n", {"a": ["1,2,3"], "b": [4]}),
        ("t.csv", "amount\n1 200\n13 400\n", {"amount": [1200, 13400]}),
        ("t.csv", "weight\n30 kg\n4 kg\n", {"weight": ["30 kg", "4 kg"]}),
        ("t.csv", "n,who\n1,Ann Lee\n2,Bob Ray\n", {"n": [1, 2], "who": ["Ann Lee", "Bob Ray"]}),
        ("t.csv", "1, 2\n3, 4\n", {"col_0": [1, 3], "col_1": [2, 4]}),
    ],
)
def test_spaces(name, text, expected):
    assert frame(saved(text, name)) == expected


def test_spaces_that_may_lie_within_cells():
    path = saved("net weight\n30 kg\n4 kg\n")
    with pytest.raises(FileError, match=r'line 2, column 1: spaces may part .*`delimiter=" "`'):
        frame(path)
    assert frame(path, delimiter=" ") == {"net": [30, 4], "weight": ["kg", "kg"]}
    assert frame(path, delimiter=";") == {"net weight": ["30 kg", "4 kg"]}


def test_spaces_that_may_part_thousands():
    path = saved("1 200 300\n4 500 600\n")
    with pytest.raises(FileError, match="spaces may part the cells"):
        reading.dense_matrix(path, type="f64")
    assert frame(path, delimiter=" ")["col_2"] == [300, 600]
    assert frame(path, delimiter=";") == {"col_0": [1200300, 4500600]}


def test_quotes_that_are_part_of_the_text():
    path = saved('n\ts\n1\t"Weird" Al\n2\tb\n', "t.tsv")
    with pytest.raises(FileError, match=r'line 2, column 2: .*`quote=""`'):
        frame(path)
    assert frame(path, quote="")["s"] == ['"Weird" Al', "b"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("padding", [0, 20_000])
def test_encodings(encoding, padding):
    for text in ("é", "€5 “ÀÉ”", "ü\xa0x", '<meta charset="utf-8">ü'):
        assert frame(saved(("n,s\n" + "1,a\n" * padding + f"2,{text}").encode(encoding)))["s"][-1] == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_the_encoding_of_a_single_cell(encoding):
    assert frame(saved("7\n".encode(encoding))) == {"col_0": [7]}


@pytest.mark.parametrize("padding", [0, 20_000])
def test_a_flaw_in_utf8_garbles_nothing(padding):
    with pytest.raises(FileError, match=f"line {padding + 3}, column 3: .* not utf-8"):
        frame(saved("n,s\n1,é\n".encode() + b"1,a\n" * padding + b"2,\xe9a\n"))


FORMULAS = ["=1+1", "+1", "-x", "@a", "\t=1", " =1", "'=1", "''@", "'plain", "a;=1", "", None]


@pytest.mark.usefixtures("either_way")
def test_formulas_can_stay_text():
    table = pa.table({"=n": [-1] * len(FORMULAS), "s": FORMULAS})
    script = """write(T, "t.csv", header=true, escapeFormulas=true);
        write(["=a", "b"], "m.csv", escapeFormulas=true);"""
    fusile.run(source=script, inputs={"T": table})
    assert Path("t.csv").read_text().startswith("'=n,s\n-1,'=1+1\n") and '"a;=1"' in Path("t.csv").read_text()
    with open("t.csv", newline="") as file:
        assert not any(row[1].lstrip().startswith(tuple("=+-@")) for row in csv.reader(file))
    assert frame("t.csv") == table.to_pydict()
    assert fusile.run(source='M = readMatrix("m.csv");')["M"].tolist() == [["=a"], ["b"]]
    os.remove("t.csv.meta")
    assert frame("t.csv", escape_formulas=True) == table.to_pydict() != frame("t.csv")


def test_nan_in_parquet_fails_a_filter():
    pq.write_table(
        pa.table({"x": [1.0, float("nan"), 3.0, 2.0], "c": [2.0, 2.0, float("nan"), 2.0]}), "a.parquet"
    )
    for condition in ("x < 10", "x <= 3", "c = 2", "x BETWEEN 0 AND 5"):
        assert rows(f"SELECT count(*) AS n FROM a WHERE {condition}", a="a.parquet") == [(3,)]
    assert rows("SELECT count(*) AS n FROM a WHERE c <> 2", a="a.parquet") == [(1,)]


def test_decimals_in_parquet():
    prices = [decimal.Decimal(n) / 100 for n in range(3000)]
    keys = pa.array([2**53 + 1] * 3000).cast(pa.decimal128(38, 0))
    pq.write_table(pa.table({"p": pa.array(prices, pa.decimal128(10, 2)), "k": keys}), "a.parquet")
    assert reading.frame("a.parquet").table(["p"])[0].to_pylist() == list(map(float, prices))
    with pytest.raises(FileError, match=r'column 2: "9007199254740993" in row 1 .* `types="k:si64"`'):
        frame("a.parquet")
    assert frame("a.parquet", types=(("k", "si64"),))["k"][0] == 2**53 + 1


def test_uuids_in_parquet_are_text():
    key = str(uuid.UUID(int=2**127 + 5))
    duckdb.sql(f"COPY (FROM (VALUES ('{key}'::UUID), (NULL)) AS t(k)) TO 't.parquet'")
    assert frame("t.parquet") == {"k": [key, None]}


def test_the_process_keeps_its_settings():
    saved('n,s\n1,"a\n' + "b" * 200_000 + '"\n')
    program = """
import csv, pyarrow, fusile
pyarrow.set_cpu_count(7)
found = fusile.run(source='write(readFrame("t.csv"), "t.parquet"); R = readFrame("t.parquet");', threads=2)
print(len(found["R"]["s"][0].as_py()), csv.field_size_limit(), pyarrow.cpu_count())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "200002 131072 7\n"


def _frame_from(path):
    return fusile.run(source="F = readFrame($path);", args={"path": str(path)}, frames="pandas")["F"]


@pytest.mark.parametrize("index", [None, pd.date_range("2024-01-30", periods=3)])
def test_the_labels_above_an_index_are_a_header(tmp_path, index):
    columns = {"name": ["Ann", "Bob", "Cy"], "city": ["Rome", "Oslo", "Paris"]}
    pd.DataFrame(columns, index).to_csv(tmp_path / "a.csv")
    assert _frame_from(tmp_path / "a.csv").iloc[:, 1:].to_dict("list") == columns


def test_a_series_gains_no_value(tmp_path):
    pd.Series([1.5, 2.5]).to_csv(tmp_path / "a.csv")
    assert _frame_from(tmp_path / "a.csv")["0"].tolist() == [1.5, 2.5]


def test_an_index_that_parquet_holds_as_a_range(tmp_path):
    pd.DataFrame({"v": [1, 2, 3]}, pd.RangeIndex(10, 16, 2, name="id")).to_parquet(
        path := tmp_path / "a.parquet"
    )
    assert _frame_from(path).to_dict("list") == {"v": [1, 2, 3], "id": [10, 12, 14]}
    script = 'registerView("t", readFrame($path)); F = sql("SELECT id FROM t WHERE id > 10");'
    assert fusile.run(source=script, args={"path": str(path)}, frames="arrow")["F"]["id"].to_pylist() == [
        12,
        14,
    ]


def test_addresses_are_no_numbers(tmp_path):
    (tmp_path / "a.csv").write_text("ip;load\n192.168.100.200;1,5\n10.100.100.100;2,5\n")
    assert _frame_from(tmp_path / "a.csv")["ip"].tolist() == ["192.168.100.200", "10.100.100.100"]


def test_infinite_dates(tmp_path):
    source, target = tmp_path / "a.parquet", tmp_path / "a.csv"
    duckdb.sql(f"COPY (SELECT '-infinity'::TIMESTAMP AS t, 'infinity'::DATE AS d) TO '{source}'")
    fusile.run(source="write(readFrame($a), $b);", args={"a": str(source), "b": str(target)})
    assert target.read_text() == "-infinity,infinity\n"
    with pytest.raises(fusile.ScriptError, match="pandas cannot hold"):
        _frame_from(source)
