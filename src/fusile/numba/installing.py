"""Makes `import numba` give `fusile.numba`."""

import importlib
import importlib.abc
import importlib.machinery
import sys
import types
from typing import Any

from fusile.numba import texts
from fusile.numba.lacking import missing_from

# Numba's modules, and ours that stand for them.
_MODULES = {
    **{f"numba.{name}": name for name in ("types", "typed", "extending", "experimental", "errors")},
    **{f"numba.core.{name}": name for name in ("types", "extending", "errors", "decorators")},
    **{f"numba.core.types.{name}": "types" for name in ("scalars", "containers", "npytypes", "misc")},
    **{"numba.typed.typedlist": "typed", "numba.typed.typeddict": "typed"},
}


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Any other module of Numba's can be imported too, and holds stand-ins."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        return (
            importlib.machinery.ModuleSpec(name, self, is_package=True) if name.startswith("numba.") else None
        )

    def exec_module(self, module: types.ModuleType) -> None:
        name, package = module.__name__, sys.modules[__package__]
        if name in _MODULES:
            ours = importlib.import_module(f"{__package__}.{_MODULES[name]}")
            vars(module).update({key: each for key, each in vars(ours).items() if not key.startswith("__")})
        vars(module).update(package.ELSEWHERE.get(name, {}))
        vars(module)["__getattr__"] = lambda key: (
            importlib.import_module(inner)
            if (inner := f"{name}.{key}") in _MODULES or inner in package.ELSEWHERE
            else missing_from(name)(key)
        )


def install() -> None:
    """Make `import numba` give `fusile.numba` for the rest of the process. Numba need not be installed.

    This also adds an audit hook, by which Fusile sees the source of functions that a package generates.
    Raises `RuntimeError` if Numba itself has been imported already.
    """
    package = sys.modules[__package__]
    if sys.modules.setdefault("numba", package) is not package:
        raise RuntimeError("Numba has been imported already; call `fusile.numba.install()` before that")
    if not any(isinstance(each, _Finder) for each in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
        importlib.import_module("numba.core")
        importlib.import_module("numba.np")
        texts.watch()
