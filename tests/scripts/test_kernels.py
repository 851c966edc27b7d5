"""Users' own kernels."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from daphne import MODES, error_of, printed

EXAMPLE = Path(__file__).parents[2] / "examples" / "kernels"
MATRIX = "DenseMatrix<double>"


def kernel(function, mnemonic="sumAll", results=("double",), arguments=(MATRIX,), **more):
    return {"opMnemonic": mnemonic, "resTypes": results, "argTypes": arguments, "function": function, **more}


@pytest.mark.needs("cc")
@pytest.mark.parametrize("mode", MODES)
def test_the_c_example(command, tmp_path, mode):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    source, row = Path("script.daph").read_text(), "DenseMatrix(1x3, int64_t)\n1000 2000 3000\n"
    status, _, errors = command(source, "--kernel-ext", "catalog.json:1")
    assert status == 2 and "s.daph:4:" in errors and str(tmp_path / "libkernels.so") in errors
    assert command("print(aggMax([1.0, 2.0]));", "--kernel-ext", "catalog.json:1") == (0, "2\n", "")

    subprocess.run(
        ["cc", "-O2", "-Wall", "-Werror", "-shared", "-fPIC", "-o", "libkernels.so", "kernels.c"], check=True
    )
    assert command(source, "--kernel-ext", "catalog.json:1", mode=mode) == (0, "1\n0\n" + row, "")
    assert command(source, "--kernel-ext", "catalog.json", mode=mode) == (0, "0\n0\n" + row, "")
    growing = "X = t([1, 2, 3, 4](2, 2));\nfor (i in 1:99) { X = X * 1000000; print(X[0, 1]); }"
    status, output, errors = command(growing, "--kernel-ext=catalog.json:1", mode=mode)
    assert (status, output.splitlines()[-1]) == (3, str(3 * 10**18))
    assert errors.startswith(
        "[error]: s.daph:2:25: the kernel `checkedProduct` failed: a product does not fit"
    )


def test_priorities_hints_and_types():
    kernels = [
        kernel(lambda X: 1, kernelFuncName="low"),
        kernel(lambda X: 2, kernelFuncName="high", priority=5),
        kernel(lambda X: 3, kernelFuncName="never", priority=-1),
        kernel(lambda A, B: A @ B + 1, "matMul", [MATRIX], [MATRIX, MATRIX], kernelFuncName="product"),
    ]
    source = "X = [4.0, 5.0]; print(sum(X)); print(sum::never(X)); print(sum([4, 5])); print(t(X) @ X);"
    assert printed(source, kernels=kernels) == "2\n3\n9\nDenseMatrix(1x1, double)\n42\n"
    for hinted, words in {
        "sum::hihg([1.0])": "did you mean `high`",
        "sum::high([1])": "(DenseMatrix<double>) -> (double)",
        "aggMax::high([1.0])": "no kernel `high` is registered for `maxAll`",
        "sum::_maxAll__double__DenseMatrix_double([1.0])": "no kernel",
        "sum::_sumAll__nonsense([1.0])": "no kernel",
    }.items():
        error = error_of(f"x = {hinted};", kernels=kernels)
        assert (error.status, error.position.line) == (2, 1) and words in error.message


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda X: np.ones((3, 1)), "gave float64 of shape (3, 1), not float64 of shape (2, 1)"),
        (lambda X: None, "gave None"),
        (lambda X: X.fill(0), "read-only"),
        (lambda X: {}["key"], "failed: KeyError"),
    ],
)
def test_a_python_kernel_is_checked(function, words):
    error = error_of("print(exp([1.0, 2.0]));", kernels=[kernel(function, "ewExp", [MATRIX])])
    assert (error.status, error.position.column) == (3, 7) and words in error.message


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({"libPath": None}, 1, "kernel 1 of k.json needs 'libPath', a string"),
        ({"argTypes": "double"}, 1, "a list of strings"),
        ({"resTypes": ["doubel"]}, 1, "did you mean `double`"),
        ({"backend": "RUST"}, 1, "choose from CPP"),
        ({"libPath": "k.json"}, 3, "cannot load the kernel library"),
        ({"backend": "PYTHON", "libPath": "empty.py"}, 3, "empty.py has no function `f`"),
        ({"backend": "CUDA"}, 0, ""),
    ],
)
def test_bad_catalogs(command, change, status, words):
    entry = {"opMnemonic": "sumAll", "kernelFuncName": "f", "resTypes": ["double"], "argTypes": [MATRIX]}
    Path("k.json").write_text(json.dumps([entry | {"backend": "CPP", "libPath": "none.so"} | change]))
    Path("empty.py").touch()
    found, _, errors = command("print(sum([1.0, 2.0]));", "--kernel-ext", "k.json:1")
    assert found == status and words in errors
