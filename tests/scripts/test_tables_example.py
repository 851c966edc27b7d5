"""The example on real data fits the model that NumPy does."""

import runpy
from pathlib import Path

import numpy as np
import pyarrow.parquet
from sklearn.datasets import load_diabetes


def test_diabetes(tmp_path, capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "diabetes.py"))["main"](tmp_path)

    features, y = load_diabetes(return_X_y=True, scaled=False)
    measured = features[:, [2, 3, 5, 6, 8]]
    bands = np.eye(3)[np.digitize(features[:, 0], [40, 60])]
    design = np.column_stack([bands, features[:, 1] - 1, (measured - measured.mean(0)) / measured.std(0)])
    weights = np.linalg.lstsq(design, y)[0]

    assert np.allclose(np.loadtxt(tmp_path / "model.csv", delimiter=",", usecols=1), weights)
    assert np.allclose(
        pyarrow.parquet.read_table(tmp_path / "predictions.parquet")["predicted"], design @ weights
    )
    assert f"R squared: {1 - (y - design @ weights).var() / y.var():f}\n" in capsys.readouterr().out
