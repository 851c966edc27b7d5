"""`fusile.export`."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fusile.errors import CompileError
from fusile.exporting import folders, interfaces
from fusile.exporting.objects import SERVICES, objects_for, python_calls_for
from fusile.exporting.programs import compile_subject
from fusile.exporting.subjects import is_name, subject_of
from fusile.lowlevel.machines import MACHINES, Machine, host_architecture
from fusile.runtime import system
from fusile.runtime.compiling import compiling

_KEPT_LOADED = "-shared", "-Wl,-z,nodelete"  # since workers and destructors may still run its code
_COMPLETE = "-Wl,-z,defs", "-lm", "-pthread"  # so that a missing symbol fails the link, and not a call
_CALLS = "_calls.so"


def export(
    functions: Mapping[Any, Sequence[Any]],
    folder: str | os.PathLike[str],
    *,
    cpus: Sequence[str] | None = None,
) -> None:
    """Compile functions and ONNX models ahead of time, to a library that needs no Fusile, LLVM or CPython.

    After `fusile.export({norms: [(np.zeros((1000, 1000)),)]}, "geometry")`, Python can call `geometry.norms`
    with only NumPy installed, and C can call `geometry_norms`. Export needs Linux, `cc` and `ar`.

    functions: for each function, a list of example tuples of arguments. For the path of an ONNX model or an
        `InferenceSession`, each example is a dict of inputs. They fix dtypes and ranks, not sizes or strides.
    folder: gets a shared and a static library, a C header and a Python package, which all take its name.
    cpus: levels of one architecture, such as "avx2" or "neon"; by default all those of this machine's.
        For another architecture, only the static library and the header are made.

    Raises `CompileError`, with the line and the reason, for whatever would need Python; `TypeError` or
    `ValueError` for a bad argument; `FileExistsError` rather than replace a file that is not as an earlier
    export left it; and `OSError` if `cc` or `ar` is missing or fails.
    """
    target = Path(os.path.abspath(folder))
    name, machines = target.name, _machines(cpus)
    if not is_name(name):
        raise ValueError(f"the folder names the package and the C functions, so {name!r} will not do")
    if not isinstance(functions, Mapping) or not functions:
        raise TypeError("give a dict with a list of examples for each function")
    is_native = machines[0].architecture == host_architecture()
    archiver, linker = _tool("AR", "ar"), _tool("CC", "cc") if is_native else None
    static, shared, header = f"lib{name}.a", f"lib{name}.so", f"{name}.h"
    names = [static, header, *([shared, _CALLS, "_binding.py", "__init__.py"] if is_native else [])]
    folders.replaceable(target, names)

    subjects = [subject_of(*each) for each in functions.items()]
    taken = list(SERVICES)
    for subject in subjects:
        if subject.name in taken:
            raise subject.refusal(f"the library already has a function {name}_{subject.name}")
        taken.append(subject.name)
    with compiling():
        entries = [compile_subject(each, machines) for each in subjects]
        images, build = objects_for(name, entries, machines)
        calls = python_calls_for(entries, machines) if is_native else b""

    target.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".fusile-", dir=target) as temporary:
        staged, objects = Path(temporary), [f"{number}.o" for number in range(len(images))]
        for each, image in zip(objects, images):
            (staged / each).write_bytes(image)
        _run([*archiver, "rcsD", static, *objects], staged)
        texts = {header: interfaces.header(name, entries, build)}
        if linker:
            _run(
                [*linker, "-o", shared, f"-Wl,-soname,{shared}", *objects, *_KEPT_LOADED, *_COMPLETE], staged
            )
            (staged / "calls.o").write_bytes(calls)
            _run([*linker, "-o", _CALLS, "calls.o", *_KEPT_LOADED], staged)
            texts |= interfaces.package(name, entries, build)
        for each, text in texts.items():
            (staged / each).write_text(text, encoding="utf-8")
        folders.install(staged, target, names)


def _machines(cpus: Sequence[str] | None) -> list[Machine]:
    """The levels that `cpus` names, the most capable first."""
    if sys.platform != "linux" or not system.supported():
        raise CompileError("export works only on Linux, on x86-64 and AArch64")
    if cpus is None:
        return [each for each in MACHINES.values() if each.architecture == host_architecture()]
    names = {cpus} if isinstance(cpus, str) else set(cpus)
    machines = [each for each in MACHINES.values() if each.name in names]
    if len(machines) != len(names) or len({each.architecture for each in machines}) != 1:
        raise ValueError(f"cpus is {cpus!r}; choose levels of one architecture from {', '.join(MACHINES)}")
    if machines[0].architecture == "x86_64" != host_architecture():
        raise CompileError("only an x86-64 machine can export for x86-64")
    return machines


def _tool(variable: str, usual: str) -> list[str]:
    """The command that this environment variable names, or else the usual one."""
    program, *flags = shlex.split(os.environ.get(variable, "")) or [usual]
    if (path := shutil.which(program)) is None:
        raise FileNotFoundError(f"export needs `{program}`: install a C compiler, or set {variable}")
    return [os.path.abspath(path), *flags]


def _run(command: Sequence[str], folder: Path) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise OSError(f"{command[0]} has failed: {done.stderr.strip()}")
