"""What `make test-arm` and `make test-windows` share: a Python, its packages, and the tests."""

import os
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON_VERSION = "3.14"

# Those likeliest to differ between platforms come first.
TESTS = (
    "tests/runtime",
    "tests/frontends/python/heap",
    "tests/frontends/python/test_random_numbers.py",
    "tests/frontends/python/test_c_calls.py",
    "tests/frontends/python/test_semantics.py",
    "tests/frontends",
)
_FOR_TESTS = "cloudpickle", "ml_dtypes", "mpmath", "pandas", "psutil", "pytest", "pytest-xdist"
_EXTRAS = "data", "onnx"


def require(needs: Mapping[str, str]) -> None:
    """Maps each program, or absolute path, to the package that has it."""
    lacking = [package for need, package in needs.items() if not (shutil.which(need) or Path(need).exists())]
    if lacking:
        sys.exit(f"Install these first: {' '.join(dict.fromkeys(lacking))}")


def install_python(prefix: Path, platform: str) -> None:
    """`platform` is conda's name for it."""
    if not (done := prefix / ".has-python").exists():
        shutil.rmtree(prefix, ignore_errors=True)
        command = "micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge"
        _run(*command, f"--prefix={prefix}", f"--platform={platform}", f"python={PYTHON_VERSION}")
        done.touch()


def install_packages(folder: Path, platforms: Iterable[str], *more: str) -> None:
    """`platforms` are the tags of the wheels that will do."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [each for extra in _EXTRAS for each in project["optional-dependencies"][extra]]
    wanted, record = [*project["dependencies"], *extras, *_FOR_TESTS, *more], folder / ".has-packages"
    if not record.exists() or record.read_text().splitlines() != wanted:
        shutil.rmtree(folder, ignore_errors=True)
        options = "--quiet", "--no-compile", "--disable-pip-version-check", "--only-binary=:all:"
        where = f"--target={folder}", f"--python-version={PYTHON_VERSION}"
        tags = [f"--platform={platform}" for platform in platforms]
        _run(sys.executable, "-m", "pip", "install", *options, *where, *tags, *wanted)
        record.write_text("\n".join(wanted))


def run_tests(python: Sequence[str], environment: Mapping[str, str]) -> int:
    """This script's arguments go to pytest. If they name tests, only those run."""
    arguments = sys.argv[1:]
    names_tests = any(each.startswith("tests") for each in arguments)
    command = [*python, "-m", "pytest", *arguments, *(() if names_tests else TESTS)]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    return subprocess.run(command, cwd=ROOT, env=inherited | dict(environment)).returncode


def _run(*command: str) -> None:
    if status := subprocess.run(command).returncode:
        sys.exit(status)
