"""The options of `fusile run`. One that has a key in the configuration is stored under that."""

import argparse
import re
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from fusile.library.daphne.spelling import nearest
from fusile.scripts.config import NO_CLUSTER, bad_option
from fusile.scripts.settings import EXPLAINED
from fusile.version import __version__

_EPILOGUE = """exit status: 0 success; 1 an error in parsing, options, the configuration or a catalog;
2 an error in compiling; 3 an error in running; 130 interrupted; 141 the output was closed."""
_PARTITIONINGS = "STATIC SS GSS TSS FAC2 TFSS FISS VISS PLS MSTATIC MFSC PSS AUTO"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise bad_option(f"{message} (see `fusile run --help`)")


def _count(text: str) -> int:
    if not re.fullmatch(r"0*[1-9]\d{0,8}", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def _counts(text: str) -> list[int]:
    return [_count(part.strip()) for part in text.split(",")]


def _bits(text: str) -> int:
    return 0 if text == "0" else _count(text)


def _stages(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    for name in names:
        if name not in EXPLAINED:
            advice = nearest(name, EXPLAINED) or f"; choose from {', '.join(EXPLAINED)}"
            raise argparse.ArgumentTypeError(f"there is no stage {name!r}{advice}")
    return names


def _parser() -> _Parser:
    parser = _Parser(
        "fusile run",
        "fusile run [options] script [name=value ...]",
        "Compile and run a DaphneDSL script. Everything after the script is a script argument.",
        _EPILOGUE,
        allow_abbrev=False,
    )
    add: Any = parser.add_argument
    add("script", help=argparse.SUPPRESS)
    add("trailing", nargs=argparse.REMAINDER, help=argparse.SUPPRESS).required = False
    add("--version", action="version", version=f"fusile {__version__}")
    add("--args", action="append", default=[], metavar="NAME=VALUE,...", help="the values of $NAME")
    add("--config", metavar="FILE", help="a JSON configuration, which the options override")
    add(
        "--kernel-ext",
        action="append",
        default=[],
        metavar="FILE[:PRIORITY]",
        help="a catalog of your own kernels",
    )
    add(
        *("--select-matrix-repr", "--select-matrix-representations"),
        action="store_true",
        help="treat and print sparse matrices as DAPHNE does",
    )
    _add_reports(parser.add_argument_group("reports, on standard error or in a file").add_argument)
    _add_tuning(parser.add_argument_group("threads, devices and optimisations").add_argument)
    _add_products(parser.add_argument_group("matrix products").add_argument)
    _add_idle(
        parser.add_argument_group(
            "accepted with no effect", "Fusion, threads and code generation are always on."
        ).add_argument
    )
    refused = parser.add_argument_group("refused", "Use --distributed in place of HDFS and MPI.")
    for name in ("enable-hdfs", "hdfs-ip", "hdfs-username", "dist_backend", "max-distr-chunk-size"):
        refused.add_argument(
            f"--{name}", action=_Refuse, nargs=0 if name == "enable-hdfs" else None, metavar="VALUE"
        )
    return parser


class _Refuse(argparse.Action):
    def __call__(
        self, parser: Any, namespace: Any, values: Any, option_string: str | None = None
    ) -> NoReturn:
        raise bad_option(f"{option_string} {NO_CLUSTER}")


def _add_reports(add: Any) -> None:
    stages = ", ".join(name for name, stage in EXPLAINED.items() if stage)
    add(
        "--explain",
        type=_stages,
        action="extend",
        default=[],
        metavar="STAGE,...",
        help=f"the IR after {stages}",
    )
    add("--report", metavar="FILE", help="write an HTML page of what ran each line, with times if profiled")
    add("--timing", action="store_true", help="the time of each phase, as one line of JSON")
    add(
        "--statistics",
        "--profile",
        "--enable-profiling",
        action="store_true",
        help="the time of each kernel, with its source line",
    )
    add("--traceback", action="store_true", help="where in Fusile an error arose")


def _add_tuning(add: Any) -> None:
    add("--num-threads", dest="numberOfThreads", type=_count, metavar="N", help="the most threads to use")
    add(
        "--grain-size",
        dest="minimumTaskSize",
        type=_count,
        metavar="N",
        help="the fewest tiles that a thread takes",
    )
    add(
        "--distributed",
        action="store_true",
        help="start a local Dask cluster, whose workers hold the rows of large files",
    )
    add("--scheduler", metavar="ADDRESS", help="the same, on the Dask cluster at this address")
    add("--workers", type=_count, metavar="N", help="the processes of the local cluster")
    add("--worker-memory", metavar="SIZE", help="the memory of each, such as 4GB")
    for name, target, words in (
        ("cuda", "cuda", "an NVIDIA GPU"),
        ("opencl", "opencl", "an OpenCL device"),
        ("fpgaopencl", "opencl:accelerator", "an OpenCL accelerator"),
    ):
        add(f"--{name}", dest="target", action="store_const", const=target, help=f"run kernels on {words}")
    for name, words in (
        ("obj-ref-mgnt", "do not release a matrix after its last use"),
        ("ipa-const-propa", "do not propagate constants into functions"),
        ("phy-op-selection", "keep the written grouping of products and sums"),
    ):
        add(
            f"--no-{name}",
            dest=f"use_{name.replace('-', '_')}",
            action="store_const",
            const=False,
            help=words,
        )


def _add_products(add: Any) -> None:
    on = {"action": "store_const", "const": True}
    add("--mlir-hybrid-codegen", action="store_true", help="leave products of floats to BLAS")
    add("--matmul-tile", **on, help="work the tile out from the registers and the L1 cache")
    add("--matmul-fixed-tile-sizes", type=_counts, metavar="M,N,K", help="the tile's rows, columns and depth")
    add("--matmul-vec-size-bits", type=_bits, metavar="N", help="the widest vectors to use")
    add("--matmul-unroll-factor", type=_count, metavar="N", help="terms in each trip of the innermost loop")
    add("--matmul-unroll-jam-factor", type=_count, metavar="N", help="the tile's rows")
    add("--matmul-num-vec-registers", type=_count, metavar="N", help="the registers that the tile may fill")
    add("--matmul-invert-loops", **on, help="exchange the loops over rows and over columns")


def _add_idle(add: Any) -> None:
    switches = (
        "vec vec-restricted codegen mlir-codegen columnar optimistic-splitting pre-partition pin-workers "
    )
    switches += "hyperthreading debug-mt enable-property-recording enable-property-insert"
    for name in switches.split():
        add(f"--{name}", action="store_const", const=True)
    add("--partitioning", choices=_PARTITIONINGS.split(), metavar="SCHEME")
    add("--queue_layout", choices=["CENTRALIZED", "PERGROUP", "PERCPU"], metavar="LAYOUT")
    add("--victim_selection", choices=["SEQ", "SEQPRI", "RANDOM", "RANDOMPRI"], metavar="RULE")
    add("--phy-batch-size", type=_count, metavar="BYTES")
    add("--libdir", metavar="DIR")
    add("--properties-file-path", metavar="FILE")


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = _parser()
    options, unknown = parser.parse_known_args(_with_bare_switches(arguments, parser))
    if unknown:
        name = unknown[0].partition("=")[0]
        raise bad_option(f"there is no option {name}{nearest(name, parser._option_string_actions)}")
    if options.enable_property_recording and options.enable_property_insert:
        raise bad_option("--enable-property-recording and --enable-property-insert exclude each other")
    if options.matmul_fixed_tile_sizes:
        options.matmul_use_fixed_tile_sizes = True
    return options


def _with_bare_switches(arguments: Sequence[str], parser: _Parser) -> list[str]:
    """Turns `--vec=true` into `--vec`, and drops `--vec=false`. DAPHNE takes those forms too."""
    switches = [name for name, action in parser._option_string_actions.items() if action.nargs == 0]
    on = {f"{name}={value}": name for name in switches for value in ("true", "1")}
    off = {f"{name}={value}" for name in switches for value in ("false", "0")}
    return [on.get(argument, argument) for argument in arguments if argument not in off]


def script_arguments(options: argparse.Namespace) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in (*(pair for text in options.args for pair in _at_commas(text)), *options.trailing):
        name, equals, value = pair.partition("=")
        if pair.startswith("-"):
            raise bad_option(f"{pair} comes after the script, where only name=value may; put options first")
        if not equals or not name:
            raise bad_option(f"the script argument {pair!r} is not name=value")
        if name in found:
            raise bad_option(f"the script argument `{name}` is given twice")
        found[name] = value
    return found


def _at_commas(text: str) -> Iterable[str]:
    """Splits at commas, except those in a string."""
    return re.findall(r'(?:"(?:\\.|[^"\\])*"|[^,])+', text, re.DOTALL)
