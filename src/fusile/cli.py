"""The `fusile` command."""

from __future__ import annotations

import argparse
import atexit
import gc
import os
import platform
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from fusile.errors import CompileError, DeviceError
from fusile.lowlevel.machines import MACHINES, current_machine, runs_here
from fusile.runtime import cache, system
from fusile.runtime.threads import default_threads
from fusile.version import __version__


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # the process is ours, so spare it the collector's scans of imports and of the IR
        arguments = sys.argv[1:]
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    if arguments and arguments[0] == "run":  # it has DAPHNE's options and exit statuses
        if any(each.lower().endswith(".onnx") and "=" not in each for each in arguments):
            return _run_model(arguments[1:])
        from fusile.scripts import command

        return command.main(arguments[1:])
    options = _parser().parse_args(arguments)
    try:
        print(options.run(options), flush=True)
    except BrokenPipeError:  # as after `| head`; Python would complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (CompileError, OSError, ValueError) as error:
        if getattr(options, "traceback", False):
            raise
        print(f"fusile: error: {error}", file=sys.stderr)
        return 1
    return 0


def _run_model(arguments: Sequence[str]) -> int:
    try:
        from fusile.onnx import command

        command.main(arguments)
    except (CompileError, DeviceError, ImportError, MemoryError, OSError, ValueError) as error:
        print(f"fusile: error: {str(error) or 'there is not enough memory'}", file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fusile", description="An optimising compiler for array programs.")
    parser.add_argument("--version", action="version", version=f"fusile {__version__}")
    commands = parser.add_subparsers(metavar="command", required=True)

    commands.add_parser("run", help="run a DaphneDSL script or an ONNX model")

    opt = commands.add_parser("opt", help="run stages of the compiler on IR, and print the result")
    opt.add_argument(
        "file", help="a program as `f.ir` prints it, a reproducer or kernels; - is standard input"
    )
    opt.add_argument(
        "-p", "--passes", default="", metavar="PASS,...", help="names of stages; llvm or asm may come last"
    )
    opt.add_argument("--target", help="a device, as for jit, such as cuda:sm_90")
    opt.add_argument("--traceback", action="store_true", help="show where in the compiler an error arose")
    opt.set_defaults(run=_opt)

    export = commands.add_parser("export", help="compile functions or a model into a C library and a package")
    export.add_argument(
        "source", help="a .onnx file, or a Python file with EXPORTS = {function: [example, ...]}"
    )
    export.add_argument("folder", help="where the files go; it names the library")
    export.add_argument(
        "inputs", nargs="*", metavar="name=file.npy", help="an example of each input of a model"
    )
    export.add_argument(
        "--cpus", metavar="LEVEL,...", help=f"of one architecture, from {', '.join(MACHINES)}"
    )
    export.set_defaults(run=_export)

    commands.add_parser("info", help="describe this installation and this CPU").set_defaults(run=_info)

    storage = commands.add_parser("cache", help="describe or empty the cache of machine code")
    storage.add_argument("action", choices=["info", "clear"])
    storage.set_defaults(run=_cache)
    return parser


def _opt(options: argparse.Namespace) -> str:
    from fusile.explain.opt import run_passes

    machine = current_machine()
    if machine is None:
        raise ValueError(f"this CPU is not supported; set FUSILE_CPU to one of {', '.join(MACHINES)}")
    text = sys.stdin.read() if options.file == "-" else Path(options.file).read_text(encoding="utf-8")
    passes = [name.strip() for name in options.passes.split(",") if name.strip()]
    return run_passes(text, options.file, passes, machine, options.target)


def _export(options: argparse.Namespace) -> str:
    from fusile.exporting.command import export_file

    return export_file(options.source, options.folder, options.inputs, options.cpus)


def _info(options: argparse.Namespace) -> str:
    import importlib.metadata  # slow, and a script should start at once

    from fusile.runtime.devices import discovery

    machine = current_machine()
    rows = {"fusile": __version__, "python": platform.python_version()}
    rows |= {name: importlib.metadata.version(name) for name in ("numpy", "scipy", "llvmlite", "xdsl")}
    rows["platform"] = f"{platform.system()} {platform.machine()}"
    if machine is not None:
        registers = f"{machine.vector_registers} registers of {8 * machine.vector_bytes} bits"
        rows["cpu"] = f"{machine.name} ({machine.cpu}), {registers}"
    if os.environ.get("FUSILE_DISABLE", "0") not in ("", "0"):
        rows["runs"] = "NumPy, because FUSILE_DISABLE is set"
    elif machine is None or not system.supported() or not runs_here(machine):
        rows["runs"] = "NumPy, because this platform cannot run Fusile's code"
    else:
        rows["runs"] = f"machine code, on up to {default_threads()} threads"
    devices = "".join(f"\n{_table({api: text})}" for api, text in discovery.listing())
    return _table(rows | {"cache": cache.info().folder}) + devices


def _cache(options: argparse.Namespace) -> str:
    before = cache.info()
    if options.action == "clear":
        cache.clear()
        return f"removed {before.entries - cache.info().entries} entries from {before.folder}"
    rows = {"folder": before.folder, "entries": str(before.entries)}
    rows["size"] = f"{before.size / 2**20:.1f} of {before.limit / 2**20:.0f} MiB"
    rows["usable"] = "yes" if before.usable else "no: it must be yours, and writable by you alone"
    return _table(rows)


def _table(rows: Mapping[str, str]) -> str:
    return "\n".join(f"{name:10}{value}" for name, value in rows.items())
