"""ONNX's own node tests. NumPy runs the translation of each, and a sample is compiled."""

import re
import warnings

import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

from fusile import CompileError
from fusile.errors import ModelError
from fusile.onnx import backend

# Random; in need of Pillow or of a locale; beyond what the runner can compare.
_UNJUDGED = re.compile("bernoulli|image_decoder|strnorm|loop16_seq_none")
_COMPILED_EVERY = 31


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [each for each in load_model_tests(kind="node") if not _UNJUDGED.search(each.name)]


def _arrays(values):
    return [
        onnx.numpy_helper.to_array(each) if isinstance(each, onnx.TensorProto) else each for each in values
    ]


def _passes(case, strict):
    """False if it is refused. A wrong value raises."""
    for inputs, outputs in case.data_sets:
        try:
            results = backend.prepare(case.model, strict=strict).run(_arrays(inputs))
        except (CompileError, ModelError):
            return False
        try:
            Runner.assert_similar_outputs(_arrays(outputs), results, case.rtol, case.atol)
        except AssertionError as error:
            raise AssertionError(case.name) from error
    return True


def test_no_case_gives_a_wrong_value_and_a_sample_compiles(cases, monkeypatch):
    sample = cases[::_COMPILED_EVERY]
    assert sum(_passes(each, strict=True) for each in sample) >= 0.75 * len(sample)
    monkeypatch.setenv("FUSILE_DISABLE", "1")
    assert sum(_passes(each, strict=False) for each in cases) >= 0.99 * len(cases)
