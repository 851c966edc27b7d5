"""What cannot be exported, and the files that an export leaves alone."""

import numpy as np
import pytest
import scipy.special

import fusile

pytestmark = pytest.mark.needs("cc", "ar")

STATE, ROW, LOG, COUNT = np.zeros(3), np.ones(300), [1], 0


def double(x):
    return 2 * x


def halve(x):
    return x / 2


def prints(x):
    print(x)


def collects(x):
    return [each for each in x if each > 0]


def goes_through_a_set(x):
    return sum(set(x.tolist()))


def logs(x):
    LOG.append(len(x))


def counts(x):
    global COUNT
    COUNT += 1


def draws(x):
    return np.random.default_rng(0).random(len(x))


def decomposes(x):
    return np.linalg.eigvalsh(np.outer(x, x))


def special(x):
    return scipy.special.j0(x)


def remembers(x):
    STATE[0] = x[0]


def varies(x):
    if x[0] > 0:
        return x, x
    return x


def gives_a_range(x):
    return range(len(x))


def free(x):
    return x


@pytest.mark.parametrize(
    "function, reason",
    [
        (prints, r"test_refusals.py:\d+: `print`"),
        (collects, "return an array"),
        (goes_through_a_set, "go through a set"),
        (logs, "changes a list"),
        (counts, "keeps no state"),
        (draws, "random numbers"),
        (decomposes, "eigvalsh.*only NumPy and SciPy have"),
        (special, "only SciPy has"),
        (remembers, "writes to STATE"),
        (varies, "same number of values"),
        (gives_a_range, "must return arrays and numbers"),
        (free, "already has a function lib_free"),
        (lambda x: x, "cannot spell its name"),
        (fusile.jit(double, target="cuda"), "runs on the CPU"),
    ],
)
def test_what_needs_python_is_refused(function, reason, tmp_path):
    with pytest.raises(fusile.CompileError, match=reason):
        fusile.export({function: [(ROW,)]}, tmp_path / "lib", cpus="neon")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "functions, folder, cpus, error, reason",
    [
        ({double: [ROW]}, "lib", None, TypeError, "tuple of its arguments"),
        ({double: []}, "lib", None, TypeError, "list of examples"),
        ({double: [(1, 2)]}, "lib", None, TypeError, "do not fit"),
        ({double: [("text",)]}, "lib", None, fusile.CompileError, "argument x: .* not str"),
        ({np.sin: [(1,)]}, "lib", None, TypeError, "not a Python function"),
        ({}, "lib", None, TypeError, "give a dict"),
        ({double: [(1,)]}, "my-lib", None, ValueError, "'my-lib' will not do"),
        ({double: [(1,)]}, "lib", ["avx2", "neon"], ValueError, "one architecture"),
        ({double: [(1,)]}, "lib", ["avx3"], ValueError, "one architecture"),
    ],
)
def test_bad_requests(functions, folder, cpus, error, reason, tmp_path):
    with pytest.raises(error, match=reason):
        fusile.export(functions, tmp_path / folder, cpus=cpus)


def test_it_warns_if_only_the_examples_size_compiles(tmp_path):
    def squares(x):
        return [each * each for each in x]

    with pytest.warns(UserWarning, match="squares takes only some sizes .* return an array"):
        fusile.export({squares: [(np.ones(3),)]}, tmp_path / "lib", cpus="neon")


def test_a_missing_compiler_is_one_line(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", str(tmp_path / "cc"))
    with pytest.raises(FileNotFoundError, match=r"^export needs `.*cc`: install a C compiler, or set CC$"):
        fusile.export({double: [(1,)]}, tmp_path / "lib")


def test_only_its_own_unchanged_files_are_replaced(tmp_path):
    folder, header = tmp_path / "lib", tmp_path / "lib" / "lib.h"
    folder.mkdir()
    (folder / "notes.txt").write_text("mine")
    (folder / "__init__.py").write_text("mine")
    with pytest.raises(FileExistsError, match="__init__"):
        fusile.export({double: [(1,)]}, folder)
    assert sorted(each.name for each in folder.iterdir()) == ["__init__.py", "notes.txt"]

    (folder / "__init__.py").unlink()
    fusile.export({double: [(1,)]}, folder)
    fusile.export({halve: [(1,)]}, folder)
    assert "lib_halve" in header.read_text() and "lib_double" not in header.read_text()

    header.write_text("edited")
    with pytest.raises(FileExistsError, match=r"lib\.h"):
        fusile.export({double: [(1,)]}, folder)
    header.unlink()
    header.symlink_to(tmp_path / "elsewhere")
    with pytest.raises(FileExistsError, match=r"lib\.h"):
        fusile.export({double: [(1,)]}, folder)
    assert (folder / "notes.txt").read_text() == "mine" and not (tmp_path / "elsewhere").exists()
