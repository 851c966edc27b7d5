"""DAPHNE's configuration: its keys, and what they ask of the front end and of the rest."""

import logging
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from fusile.errors import ScriptError
from fusile.library.daphne.spelling import nearest
from fusile.library.scripts.sources import read_json
from fusile.options import Options
from fusile.runtime.threads import limited_to
from fusile.scripts.settings import EXPLAINED, PART_STAGES, Mode, ProductOptions, Settings

Config = Mapping[str, Any]

NO_CLUSTER = "is not supported: to run on a cluster use --distributed, which works with Dask"
_LEVELS = {
    **{"TRACE": logging.DEBUG, "DEBUG": logging.DEBUG, "INFO": logging.INFO, "WARN": logging.WARNING},
    **{"WARNING": logging.WARNING, "ERROR": logging.ERROR, "CRITICAL": logging.CRITICAL, "OFF": 100},
}
_LOG_FIELDS = {"v": "%(message)s", "n": "%(name)s", "l": "%(levelname)s", "L": "%(levelname).1s", "%": "%%"}
_LOG_FIELDS |= {"c": "%(asctime)s", "T": "%(asctime)s", "P": "%(process)d", "t": "%(thread)d"}


class _Kind(NamedTuple):
    words: str
    fits: Callable[[Any], bool]


def _list_of(fits: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list | tuple) and all(map(fits, value))


def _keys(kind: _Kind, names: str) -> dict[str, _Kind]:
    return dict.fromkeys(names.split(), kind)


_SWITCH = _Kind("true or false", lambda value: type(value) is bool)
_INTEGER = _Kind("an integer", lambda value: type(value) is int and abs(value) < 2**31)
_TEXT = _Kind("a string", lambda value: isinstance(value, str) and "\0" not in value)
_INTEGERS = _Kind("a list of integers", _list_of(_INTEGER.fits))
_EXPLAIN_KEYS = {f"explain_{'mlir_codegen' if name == 'codegen' else name}": name for name in EXPLAINED}
_KEYS = {
    **dict.fromkeys(_EXPLAIN_KEYS, _SWITCH),
    **_keys(
        _SWITCH, "use_vectorized_exec use_vectorized_restricted vectorized_single_queue use_mlir_codegen"
    ),
    **_keys(_SWITCH, "use_obj_ref_mgnt use_ipa_const_propa use_phy_op_selection debug_llvm"),
    **_keys(
        _SWITCH, "use_columnar use_optimistic_splitting enable_property_recording enable_property_insert"
    ),
    **_keys(_SWITCH, "matmul_tile matmul_use_fixed_tile_sizes matmul_invert_loops"),
    **_keys(_SWITCH, "use_cuda force_cuda cuda_fuse_any useHdfs"),
    **_keys(_INTEGER, "matmul_vec_size_bits matmul_unroll_factor matmul_unroll_jam_factor"),
    **_keys(_INTEGER, "matmul_num_vec_registers numberOfThreads minimumTaskSize phyBatchSize"),
    **_keys(_TEXT, "libdir properties_file_path taskPartitioningScheme hdfsAddress hdfsUsername"),
    **_keys(_INTEGERS, "matmul_fixed_tile_sizes cuda_devices"),
    "sparsity_threshold": _Kind(
        "a number from 0 to 1", lambda each: type(each) in (int, float) and 0 <= each <= 1
    ),
    "daphnedsl_import_paths": _Kind(
        "an object of lists of folders",
        lambda value: isinstance(value, Mapping) and all(map(_list_of(_TEXT.fits), value.values())),
    ),
    "logging": _Kind(
        "a list of objects of strings",
        _list_of(lambda logger: isinstance(logger, Mapping) and all(map(_TEXT.fits, logger.values()))),
    ),
}
# DAPHNE's stock configuration spells out these defaults, which suit its own code and not ours.
_STOCK = {"matmul_unroll_factor": 1, "matmul_unroll_jam_factor": 4, "matmul_num_vec_registers": 16}


def bad_option(message: str) -> ScriptError:
    return ScriptError(message, ScriptError.PARSING)


def read_config(given: str | os.PathLike[str] | Config | None) -> dict[str, Any]:
    if given is None:
        return {}
    is_file = not isinstance(given, Mapping)
    config = given if isinstance(given, Mapping) else read_json(os.fspath(given), "configuration")
    title = f"the configuration {given}" if is_file else "the configuration"
    if not isinstance(config, Mapping):
        raise bad_option(f"{title} must be one JSON object")
    for key, value in config.items():
        if key not in _KEYS:
            raise bad_option(f"{title} has the unknown key {key!r}{nearest(str(key), _KEYS)}")
        if not _KEYS[key].fits(value):
            raise bad_option(f"in {title}, {key} must be {_KEYS[key].words}, not {value!r:.80}")
    if config.get("useHdfs"):
        raise bad_option(f"useHdfs {NO_CLUSTER}")
    return {key: value for key, value in config.items() if key not in _STOCK or value != _STOCK[key]}


def request_fields(config: Config) -> dict[str, Any]:
    paths = config.get("daphnedsl_import_paths", {})
    return {
        "import_paths": {name: tuple(folders) for name, folders in paths.items()},
        "sparsity_threshold": config.get("sparsity_threshold", 0.25),
        "propagate_constants": config.get("use_ipa_const_propa", True),
    }


def settings_of(config: Config, target: str | None = None, explain: Sequence[str] = ()) -> Settings:
    def positive(key: str) -> int | None:
        return number if (number := config.get(key, 0)) > 0 else None

    sizes = config.get("matmul_fixed_tile_sizes", ()) if config.get("matmul_use_fixed_tile_sizes") else ()
    products = ProductOptions(
        config.get("matmul_tile", False),
        tuple(sizes),
        positive("matmul_vec_size_bits"),
        positive("matmul_unroll_factor"),
        positive("matmul_unroll_jam_factor"),
        positive("matmul_num_vec_registers"),
        config.get("matmul_invert_loops", False),
    )
    names = [*explain, *(name for key, name in _EXPLAIN_KEYS.items() if config.get(key))]
    names += ["llvm", "asm"] if config.get("debug_llvm") else []
    target = target or ("cuda" if config.get("use_cuda") or config.get("force_cuda") else None)
    options = Options(
        target=target,
        threads=positive("numberOfThreads"),
        reassociate=config.get("use_phy_op_selection", True),
    )
    options.check()
    return Settings(
        options,
        _mode(shows_parts=any(EXPLAINED[name] in PART_STAGES for name in names), target=target),
        releases=config.get("use_obj_ref_mgnt", True),
        products=products,
        explain=tuple(name for name in dict.fromkeys(names) if EXPLAINED[name]),
    )


def _mode(*, shows_parts: bool, target: str | None) -> Mode:
    if target == "reference" or os.environ.get("FUSILE_DISABLE", "0") not in ("", "0"):
        return Mode.PYTHON
    # The variable is for tests.
    return Mode.NATIVE if shows_parts else Mode(os.environ.get("FUSILE_SCRIPT_MODE") or "worthwhile")


@contextmanager
def applied(config: Config) -> Iterator[None]:
    """Sets up the loggers, and holds BLAS to the number of threads."""
    with ExitStack() as stack:
        loggers = config.get("logging", ())
        limit = max(
            (_level(each["log-level-limit"]) for each in loggers if "log-level-limit" in each), default=0
        )
        for entry in (each for each in loggers if "name" in each):
            stack.enter_context(_logging_to(entry, limit))
        if config.get("numberOfThreads", 0) > 0:
            import threadpoolctl

            stack.enter_context(threadpoolctl.threadpool_limits(config["numberOfThreads"], "blas"))
            stack.enter_context(limited_to(config["numberOfThreads"]))
        yield


def _level(name: str) -> int:
    if name.upper() not in _LEVELS:
        raise bad_option(f"there is no level of logging {name!r}; choose from {', '.join(_LEVELS)}")
    return _LEVELS[name.upper()]


@contextmanager
def _logging_to(entry: Mapping[str, str], limit: int) -> Iterator[None]:
    name = "fusile" if entry["name"] == "default" else f"fusile.{entry['name'].replace('::', '.')}"
    logger, level = logging.getLogger(name), max(limit, _level(entry.get("level", "INFO")))
    pattern = re.sub(
        "%(.?)", lambda found: _LOG_FIELDS.get(found[1], ""), entry.get("format") or "[%l %n] %v"
    )
    handlers: list[logging.Handler] = [logging.StreamHandler(sys.stderr)]
    if filename := entry.get("filename"):
        try:
            handlers.append(logging.FileHandler(filename, encoding="utf-8", delay=level >= _LEVELS["OFF"]))
        except OSError as error:
            raise bad_option(f"cannot write the log {filename}: {error.strerror}") from None
    before = logger.level, logger.propagate
    logger.setLevel(level)
    logger.propagate = False
    for handler in handlers:
        handler.setFormatter(logging.Formatter(pattern, validate=False))
        logger.addHandler(handler)
    try:
        yield
    finally:
        logger.setLevel(before[0])
        logger.propagate = before[1]
        for handler in handlers:
            logger.removeHandler(handler)
            handler.close()
