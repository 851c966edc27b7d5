"""Save a public data set as the two tables that a clinic might keep, and run diabetes.daph on them.

    pip install ".[data,demo]"
    python examples/diabetes.py [FOLDER]

The data are the 442 patients of Efron, Hastie, Johnstone and Tibshirani, "Least Angle Regression", Annals of
Statistics, 2004, as scikit-learn ships them. The target is the disease's progression after one year.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from sklearn.datasets import load_diabetes

import fusile

BLOOD_TESTS = ["tc", "ldl", "hdl", "tch", "ltg", "glu"]


def save_tables(folder):
    features, progression = load_diabetes(return_X_y=True, scaled=False)
    ids, (age, sex, bmi, bp) = np.arange(len(features)), features[:, :4].T
    patients = {"id": ids, "age": age, "sex": sex, "bmi": bmi, "bp": bp, "progression": progression}
    labs = {
        "patient": ids.repeat(len(BLOOD_TESTS)),
        "test": BLOOD_TESTS * len(ids),
        "value": features[:, 4:].ravel(),
    }
    pyarrow.csv.write_csv(pa.table(patients), folder / "patients.csv")
    pyarrow.parquet.write_table(pa.table(labs), folder / "labs.parquet")


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    save_tables(folder)
    fusile.run(Path(__file__).with_suffix(".daph"), args={"folder": str(folder)})
    print(f"The model and its predictions are in {folder}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else tempfile.mkdtemp(prefix="diabetes-")))
