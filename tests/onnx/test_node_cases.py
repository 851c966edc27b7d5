"""ONNX's own node tests. NumPy runs the translation of each, and a sample is compiled.

`python tests/onnx/test_node_cases.py` compiles them all, and counts those that pass.
"""

import re
import warnings

import onnx
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

from fusile import CompileError
from fusile.errors import ModelError
from fusile.onnx import backend

# Random; in need of Pillow or of a locale; beyond what the runner can compare.
_UNJUDGED = re.compile("bernoulli|image_decoder|strnorm|loop16_seq_none")
_COMPILED_EVERY = 31


def _cases():
    with warnings.catch_warnings(action="ignore"):
        return load_model_tests(kind="node")


def _judged():
    return [each for each in _cases() if not _UNJUDGED.search(each.name)]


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


def test_no_case_gives_a_wrong_value_and_a_sample_compiles(monkeypatch):
    cases = _judged()
    sample = cases[::_COMPILED_EVERY]
    assert sum(_passes(each, strict=True) for each in sample) >= 0.75 * len(sample)
    monkeypatch.setenv("FUSILE_DISABLE", "1")
    assert sum(_passes(each, strict=False) for each in cases) >= 0.99 * len(cases)


if __name__ == "__main__":
    refused = [each for each in _judged() if not _passes(each, strict=True)]
    strictly, total = len(_judged()) - len(refused), len(_cases())
    at_all = strictly + sum(_passes(each, strict=False) for each in refused)
    print(f"Of {total}, {strictly} pass with strict=True and {at_all} without. None gives a wrong value.")
