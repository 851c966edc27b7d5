"""The files in `released/` were written by version 0.1.0, and read as they did there."""

from pathlib import Path

import pytest

import fusile

FOLDER = Path(__file__).with_name("released")
TEXTS = {
    "day": ["2024-01-31", "2024-02-01", "2024-03-02"],
    "s": ["NA", "", ""],
    "t": ["=1+1", "'=2", "01/02/2024"],
}
FRAME = TEXTS | {"n": [1, None, 3], "x": [0.1, float("nan"), -0.0]}


def read(function, name):
    return fusile.run(source=f"R = {function}($name);", args={"name": str(FOLDER / name)})["R"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("frame.csv", FRAME),
        ("labelled.csv", FRAME),
        ("frame.parquet", FRAME | {"s": ["NA", "", None]}),
        ("frame.npy", TEXTS),
        ("alone.csv", {"s": TEXTS["s"]}),
    ],
)
def test_frames(name, expected):
    assert repr(read("readFrame", name).to_pydict()) == repr(expected)


def test_matrices():
    assert read("readMatrix", "strings.csv").tolist() == [["a", ""], ["NA", "=b"]]
    for extension in ("csv", "mtx", "dbdf"):
        assert read("readMatrix", f"matrix.{extension}").tolist() == [[0.1, 0], [-2, 1e300]]


def test_a_header_that_looks_like_data():
    assert read("readFrame", "years.csv").to_pydict() == {"2023": [1.5], "2024": [7]}
