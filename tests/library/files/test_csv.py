"""CSV as people save it, and as it should not be."""

import json
import math

import numpy as np
import pytest

from fusile.library.daphne import strings
from fusile.library.files import reading
from fusile.library.files.csv import reading as csv_reading
from fusile.library.files.csv import tables as csv_tables
from fusile.library.files.description import Options
from fusile.library.files.errors import FileError
from fusile.library.files.scans import Scan
from fusile.library.frames import database, tables

CLEAN = 'id,name,x\n1,Zoë,1.5\n2,"b, c",1234.25\n3,d,-3\n'
TABLE = {"id": [1, 2, 3], "name": ["Zoë", "b, c", "d"], "x": [1.5, 1234.25, -3.0]}
GERMAN = "id;name;x\n1;Zoë;1,5\n2;b, c;1234,25\n3;d;-3\n"


@pytest.fixture
def saved(tmp_path):
    def save(content, meta=None):
        path = tmp_path / "t.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if meta:
            (tmp_path / "t.csv.meta").write_text(json.dumps(meta))
        return str(path)

    return save


def frame(path, **options):
    return tables.table_of(reading.frame(path, options=Options(**options))).to_pydict()


def matrix(path, kind="f64", **options):
    return reading.dense_matrix(path, type=kind, options=Options(**options)).tolist()


def sized(rows, columns, kind="f64", **more):
    return {"numRows": rows, "numCols": columns, "valueType": kind, **more}


VARIANTS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "windows": CLEAN.encode("cp1252"),
    "title": "Sales\n" + CLEAN,
    "title with a comma and a gap": "Sales, 2024\n\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "notes": "Exported,2024-01-31\nBy,me\nRows,3\n\n" + CLEAN,
    "groups": ",Who,\n" + CLEAN,
    "blank rows": "\n" + CLEAN.replace("\n3", "\n\n  \n,,\n3") + ",,\n\n",
    "tabs": "id\tname\tx\n1\tZoë\t1.5\n2\tb, c\t1234.25\n3\td\t-3\n",
    "decimal commas": GERMAN,
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("1234.25", '"1234,25"'),
    "thousands": CLEAN.replace("1234.25", '"1,234.25"'),
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\xa0234").replace("-", "\u2212"),
    "all quoted": '"id","name","x"\n"1","Zoë","1.5"\n"2","b, c","1234.25"\n"3","d","-3"\n',
    "spaces": 'id , name, x\n1, Zoë , 1.5\n2, "b, c", 1234.25\n+3, d, -3\n',
    "delimiter at the end": CLEAN.replace("\n", ",\n"),
    "declared delimiter": "sep=;\n" + GERMAN,
    "everything": ("Umsatz;;\n;;\n" + GERMAN).replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("with_meta", [False, True])
@pytest.mark.parametrize("name", VARIANTS)
def test_variants_give_the_clean_result(saved, name, with_meta):
    schema = [{"label": label, "valueType": kind} for label, kind in zip(TABLE, ["si64", "str", "f64"])]
    found = frame(saved(VARIANTS[name], with_meta and {"numRows": 3, "numCols": 3, "schema": schema}))
    assert repr(found) == repr(TABLE)


@pytest.mark.parametrize(
    "text",
    [
        *("1.5,2\n3,4\n", "a,b\n1.5,2\n3,4\n", "Title\n1.5,2\n3,4\n", "Title,\n1.5,2\n3,4\n", "1,5;2\n3;4\n"),
        *("1,5;2,0\n3,0;4,0\n", "1.5 2\n3 4\n", ",b\n1.5,2\n3,4\n", "1.5|2\n\n3|4", "\ufeff1.5,2\n3,4e0\n"),
    ],
)
def test_matrices(saved, text):
    assert matrix(saved(text)) == [[1.5, 2], [3, 4]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,1\nb,2\n", {"col_0": ["a", "b"], "col_1": [1, 2]}),
        ("a,\nb,2\n", {"col_0": ["a", "b"], "col_1": [None, 2]}),
        ("n,x,s\n1,,\n,2.5,b\n", {"n": [1, None], "x": [None, 2.5], "s": [None, "b"]}),
        ("zip,n\n01067,1\n80331,2\n", {"zip": ["01067", "80331"], "n": [1, 2]}),
        ("a,b\n18446744073709551615,true\n1,FALSE\n", {"a": [2**64 - 1, 1], "b": [True, False]}),
        ('s,n\n" a ",1\n"b\r\n""c""",2\n5" nail,3\n', {"s": [" a ", 'b\r\n"c"', '5" nail'], "n": [1, 2, 3]}),
        ("code,name\nDE,Germany\nFR,France\n", {"code": ["DE", "FR"], "name": ["Germany", "France"]}),
        ("a,x\nb,y\na,z\n", {"col_0": ["a", "b", "a"], "col_1": ["x", "y", "z"]}),
        ("n,tags\n1,1;2;3;4\n2,5;6;7;8\n", {"n": [1, 2], "tags": ["1;2;3;4", "5;6;7;8"]}),
        ('x\n1\n""\n\n2\n', {"x": [1, None, 2]}),
        ("1,5\t2,5\n3,5\t4,5\n", {"col_0": [1.5, 3.5], "col_1": [2.5, 4.5]}),
        ("a,b\n1,\n2,\n", {"a": [1, 2], "b": [None, None]}),
    ],
)
def test_types_and_headers(saved, text, expected):
    assert repr(frame(saved(text))) == repr(expected)


@pytest.mark.parametrize(
    ("text", "place", "option", "expected"),
    [
        ("a;b\n1;1,234\n", "line 2, column 2", {"decimal": ","}, {"a": [1], "b": [1.234]}),
        ("a;b\n1;1,234\n", "line 2, column 2", {"decimal": "."}, {"a": [1], "b": [1234]}),
        ("a;b\n1;1.234\n", "line 2, column 2", {"decimal": ","}, {"a": [1], "b": [1234]}),
        ("x\n1,5\n2,25\n", "line 1, column 1", {"decimal": ","}, {"x": [1.5, 2.25]}),
        ("x\n1,5\n2,25\n", "line 1, column 1", {"skip": 1}, {"col_0": [1, 2], "col_1": [5, 25]}),
        (
            "c,2020,2021\nx,5,6\n",
            "line 1, column 1",
            {"header": True},
            {"c": ["x"], "2020": [5], "2021": [6]},
        ),
        ("0,1\n0.5,2.5\n", "line 1, column 1", {"header": True}, {"0": [0.5], "1": [2.5]}),
        ("T,,\na,1,2\n", "line 1, column 1", {"skip": 1}, {"col_0": ["a"], "col_1": [1], "col_2": [2]}),
        ("Name\nAnn\nBob\n", "line 1, column 1", {"header": True}, {"Name": ["Ann", "Bob"]}),
        ("a,b\n1,2\n3,?\n", "line 3, column 2", {"missing": "?"}, {"a": [1, 3], "b": [2, None]}),
        ("a\n1\nx\n3\n", "line 3, column 1", {"types": (("a", "str"),)}, {"a": ["1", "x", "3"]}),
        ("a,b\nx,2\nTotal,2\n", "line 3, column 1", {"footer": 1}, {"a": ["x"], "b": [2]}),
        (b"a,b\n\x83\x81,2\n", "line 2, column 2", {"encoding": "shift_jis"}, {"a": ["\u30e1"], "b": [2]}),
    ],
)
def test_the_message_names_the_option_that_settles_it(saved, text, place, option, expected):
    path = saved(text)
    with pytest.raises(FileError, match=f"t.csv, {place}: .*`{next(iter(option))}"):
        frame(path)
    assert repr(frame(path, **option)) == repr(expected)


@pytest.mark.parametrize("read", [frame, matrix])
@pytest.mark.parametrize(
    ("text", "meta", "message"),
    [
        ("1,2\n3\n4,5\n", None, "line 2, column 2: this row has 1 field"),
        ("1,2\n3,4,5\n", None, "line 2, column 3: this row has 3 fields"),
        ("1\n3,4\n5,6\n", None, "line 2, column 2: this row has 2 fields"),
        ("a;b\n1,5;2\n3,5\n4,5;6\n", None, "line 3, column 2: this row has 1 field,"),
        ("T\na;b\n1,5;x\n2,5;y;7\n3,5;z\n4,5;w\n", None, "line 4, column 3: this row has 3 fields"),
        ("a,b,c\n1,2\n3,4\n", None, "line 2, column 3: this row has 2 fields"),
        ("a,b\n\n1,2\n3,4\n5", None, "line 5, column 2"),
        ("1,2\n3,x\n4,5\n", None, 'line 2, column 2: "x" is not a number'),
        ("1\n2\nx\n", None, 'line 3, column 1: "x" is not a number'),
        ("a,b\n1,2\nx,y\n", None, 'line 3, column 1: "x" is not a number'),
        ("1,x\n3,4\n4,5\n", None, 'line 1, column 2: "x" is not a number'),
        ("1,2\n3,4.5.6\n4,5\n", None, "line 2, column 2"),
        ("1,2\n3,0x1F\n4,5\n", None, "line 2, column 2"),
        ("a,b\nkg,m\n1,2\n3,4\n", None, 'line 2, column 1: "kg" is not a number'),
        ('1,2\n3,"4', None, "line 2, column 2: a quote opens here and never closes"),
        ("1,2\n3,4\n".encode("utf-16")[:-1], None, "line 2, column 4: the file is truncated"),
        ("", None, "line 1, column 1: the file holds no rows"),
        ("1,2\n3,4\n", sized(3, 2), "line 3, column 1: the file holds 2x2 cells, but .*meta says 3x2"),
        ("1,2\n3,4\n", sized(1, 2), "line 2, column 1: the file holds 2x2"),
        ("1,2\n3,4\n", sized(2**40, 2), "line 3, column 1: the file holds 2x2"),
        ("1,2\n3,4\n", sized(2, 3), "line 1, column 3: the table has 2 columns"),
        ("x,y\n3,4\n", sized(2, 2), "line 3, column 1: .* 1x2 cells below the header on line 1"),
        ("1,2\n3,4.5\n", sized(2, 2, "si64"), 'line 2, column 2: "4.5" is not a value of si64'),
        ("1,2\n3,256\n", sized(2, 2, "ui8"), 'line 2, column 2: "256" is not a value of ui8'),
    ],
)
def test_bad_input_has_a_place(saved, read, text, meta, message):
    with pytest.raises(FileError, match=f"t.csv, {message}"):
        read(saved(text, meta))


def test_a_quote_that_never_closes_swallows_no_rows(saved):
    with pytest.raises(FileError, match="line 2, column 2"):
        frame(saved('n,s\n1,"a\n2,b\n3,"c\n4,d\n'))


def test_empty_cells_of_a_matrix(saved):
    assert math.isnan(matrix(saved("1,\n3,4\n"))[0][1])
    assert np.isnan(matrix(saved("a,b\n,\n3,4\n", sized(2, 2)))[0]).all()
    with pytest.raises(FileError, match="line 1, column 2: the cell is empty"):
        matrix(saved("1,\n3,4\n", sized(2, 2, "si64")), "si64")


def test_what_daphne_writes(saved):
    assert matrix(saved("1.000000,2e1\n", sized(1, 2, "si64")), "si64") == [[1, 20]]
    codes = matrix(saved("a;b\n\n c\n", sized(3, 1, "str")), "str")
    assert strings.decode(np.array(codes)).tolist() == [["a;b"], [""], [" c"]]
    assert matrix(saved("0,2\n1,0\n", sized(3, 3, numNonZeros=2))) == [[0, 0, 1], [1, 0, 0], [0, 0, 0]]


def test_a_meta_with_the_labels_in_another_order(saved):
    schema = [{"label": label, "valueType": "f64"} for label in "ba"]
    with pytest.raises(FileError, match="line 1, column 1: this column is `a`"):
        frame(saved("a,b\n1,2\n", {"numRows": 1, "numCols": 2, "schema": schema}))


class TestLargeFiles:
    @pytest.fixture(autouse=True)
    def lower_the_limit(self, monkeypatch):
        monkeypatch.setattr(csv_reading, "_LARGE", 1000)
        monkeypatch.setattr(csv_tables, "_MOST_EXAMINED", 1000)
        monkeypatch.setattr(csv_tables, "_SAMPLE_SIZE", 100)

    def text(self, odd_row="7,s,0.5", top="n,s,x\n"):
        rows = [f"{n},s{n},{n}.5\n" for n in range(3000)]
        return top + "".join(rows[:1000]) + odd_row + "\n" + "".join(rows[1000:])

    @pytest.mark.parametrize(
        "top", ["", "n,s,x\n", "\ufeffTitle\n\n\nn,s,x\n", 'A "good" title\n,,\nn,s,x\n']
    )
    @pytest.mark.parametrize(
        "odd_row",
        ["7,s,0.5", ",,", "", "7, s ,", "7.0,,nan", "7,s,1\r", '7,"a\n#b",1', f"{2**53 + 1},s,-0.0"],
    )
    def test_a_scan_gives_what_a_plain_read_does(self, saved, monkeypatch, top, odd_row):
        path = saved(self.text(odd_row, top))
        scan = reading.frame(path)
        assert isinstance(scan, Scan)
        schema, found = tables.schema_of(scan), scan.table().to_pydict()
        monkeypatch.setattr(csv_reading, "_LARGE", 10**9)
        assert repr(found) == repr(reading.frame(path, schema=schema).to_pydict())

    @pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
    @pytest.mark.parametrize("cell", ["00123", '"00123"', " 00123"])
    def test_a_late_code_makes_its_column_text(self, saved, cell, encoding):
        found = reading.frame(saved(self.text(f"{cell},s,0.5").encode(encoding)))
        table = found.table() if isinstance(found, Scan) else found
        assert table["n"].to_pylist()[999:1002] == ["999", "00123", "1000"]

    def test_codes_in_another_column_leave_integers_alone(self, saved):
        assert reading.frame(saved(self.text("7,007,0.5"))).table()["n"][1000].as_py() == 7

    def test_a_late_hexadecimal_is_refused(self, saved):
        with pytest.raises(FileError, match='line 1002, column 1: "0x10" is not a number'):
            reading.frame(saved(self.text("0x10,s,0.5"))).table()

    def test_a_late_code_in_an_untidy_row_is_refused(self, saved):
        with pytest.raises(FileError, match='line 1002, column 1: "00123" may be a code'):
            reading.frame(saved(self.text("00123  s 0.5").replace(",", " ")))

    @pytest.mark.parametrize("top", ["", "n,s,x\n", "Title\n\nn,s,x\n"])
    def test_windows_line_ends(self, saved, top):
        scan = reading.frame(saved(self.text(top=top).replace("\n", "\r\n")))
        assert database.connect([scan.path]).sql(scan.query(scan.schema.names)).shape == (3001, 3)

    @pytest.mark.parametrize(
        ("odd_row", "column"), [("1.5,s,1", 1), ("1,s,x", 3), ("1,s", 3), ("1,s,1,1", 4)]
    )
    def test_a_scan_finds_faults(self, saved, odd_row, column):
        scan = reading.frame(saved(self.text(odd_row)))
        with pytest.raises(FileError, match=f"line 1002, column {column}"):
            scan.table(["n", "x"])

    def test_only_the_columns_that_are_used_are_read(self, saved):
        assert reading.frame(saved(self.text("1,s,x"))).table(["n"]).num_rows == 3001

    def test_a_meta_is_checked(self, saved):
        meta = {"numCols": 3, "schema": [{"label": k, "valueType": k} for k in ("si32", "str", "f32")]}
        assert reading.frame(saved(self.text(top=""), meta | {"numRows": 3001})).query(["f32"])
        with pytest.raises(FileError, match="holds 3001x3 cells"):
            reading.frame(saved(self.text("\n7,s,1", top=""), meta | {"numRows": 3002}))

    def test_a_change_behind_the_scan_is_noticed(self, saved):
        scan = reading.frame(saved(self.text()))
        saved(self.text("77,s,1"))
        with pytest.raises(FileError, match="has changed"):
            scan.table()
