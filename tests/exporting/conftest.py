import importlib.util
import itertools
import sys

import pytest

import fusile
from fusile.lowlevel.machines import host_machine

_numbers = itertools.count()


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Exports for this CPU's level alone, which is quickest, and imports the package."""

    def export(functions, cpus=None):
        folder = tmp_path_factory.mktemp("export") / f"library{next(_numbers)}"
        fusile.export(functions, folder, cpus=cpus or [host_machine().name])
        spec = importlib.util.spec_from_file_location(folder.name, folder / "__init__.py")
        sys.modules[folder.name] = package = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(package)
        return package

    return export
