"""The table of built-in functions. A module is imported when a script first uses one of its names."""

import functools
import importlib
import inspect
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from fusile.frontends.daphne.building import ScriptBuilder
from fusile.frontends.daphne.parameters import converter_of
from fusile.frontends.daphne.values import Compound, Value

F = TypeVar("F", bound=Callable[..., Any])

MODULES = {
    "builtins.generation": "fill seq diagMatrix now",
    "builtins.metadata": "nrow ncol ncell typeOf sparsity isSymmetric",
    "builtins.cellwise": "minus abs sign exp sin cos tan atan sinh cosh tanh floor ceil sqrt ln asin acos "
    "round isNan lower upper pow mod concat log min max replace outerAdd outerSub outerMul outerDiv "
    "outerPow outerMod outerLog outerMin outerMax outerAnd outerOr outerEq outerNeq outerLt outerLe "
    "outerGt outerGe",
    "builtins.aggregation": "sum aggMin aggMax mean var stddev median idxMin idxMax "
    "cumSum cumProd cumMin cumMax",
    "builtins.reorganisation": "t transpose reshape cbind rbind reverse diagVector lowerTri upperTri "
    "syrk gemv",
    "builtins.library": "rand sample order recode solve eigen svd",
    "builtins.preprocessing": "ctable oneHot bin quantize",
    "builtins.layers": "relu softmax affine biasAdd batch_norm2d batch_norm2d_backward",
    "builtins.convolutions": "conv2d conv2d_backward_filter conv2d_backward_data avg_pool2d max_pool2d "
    "avg_pool2d_backward max_pool2d_backward",
    "builtins.files": "readMatrix readFrame write writeMatrix writeFrame",
    "builtins.lists": "createList length append remove",
    "builtins.output": "print stop startProfiling stopProfiling",
    "builtins.exchange": "receiveFromNumpy saveDaphneLibResult",
    "builtins.frames": "createFrame getColLabels setColLabels setColLabelsPrefix cartesian innerJoin "
    "leftOuterJoin fullOuterJoin antiJoin semiJoin groupJoin groupSum intersect merge except",
    "builtins.sql": "registerView sql",
    "builtins.grouping": "count",
}
NAMES = {name: module for module, names in MODULES.items() for name in names.split()}


@dataclass(frozen=True)
class Builtin:
    name: str
    build: Callable[..., Any]
    results: int
    mnemonic: str  # what kernel catalogs call it; `{}` stands for an aggregation's All, Row or Col

    @functools.cached_property
    def _declared(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.build, eval_str=True).parameters.values())[1:]

    @functools.cached_property
    def parameters(self) -> list[inspect.Parameter]:
        return [each for each in self._declared if each.kind is not each.KEYWORD_ONLY]

    @functools.cached_property
    def options(self) -> dict[str, inspect.Parameter]:
        """The keyword-only parameters, which a call may skip."""
        return {each.name: each for each in self._declared if each.kind is each.KEYWORD_ONLY}

    @property
    def is_variadic(self) -> bool:
        return any(each.kind is each.VAR_POSITIONAL for each in self.parameters)

    @property
    def keywords(self) -> list[str]:
        return [
            each.name.removesuffix("_") for each in self.parameters if each.kind is not each.VAR_POSITIONAL
        ]

    @property
    def required(self) -> int:
        return sum(
            each.default is each.empty and each.kind is not each.VAR_POSITIONAL for each in self.parameters
        )

    def __call__(self, b: ScriptBuilder, *arguments: Value, **options: Value) -> tuple[Value, ...]:
        def converted(parameter: inspect.Parameter, value: Value) -> Any:
            role = f"`{parameter.name.removesuffix('_')}` of `{self.name}`"
            return converter_of(parameter.annotation)(b, value, role)

        result: Any = NotImplemented
        if arguments and isinstance(arguments[0], Compound) and not options:
            result = arguments[0].call(b, self.name, arguments)
        if result is NotImplemented:
            parameters = itertools.chain(self.parameters, itertools.cycle(self.parameters[-1:]))
            named = {name: converted(self.options[name], value) for name, value in options.items()}
            result = self.build(b, *map(converted, parameters, arguments), **named)
        return () if result is None else tuple(result) if isinstance(result, tuple | list) else (result,)


_BUILTINS: dict[str, Builtin] = {}


def builtin(*names: str, results: int = 1, mnemonic: str | None = None) -> Callable[[F], F]:
    """Registers a built-in. It takes the builder, then parameters named as in scripts: see `parameters`."""

    def register(build: F) -> F:
        for name in names:
            _BUILTINS[name] = Builtin(name, build, results, mnemonic or name)
        return build

    return register


def lookup(name: str) -> Builtin | None:
    if name in NAMES:
        importlib.import_module(f"{__package__}.{NAMES[name]}")
    return _BUILTINS.get(name)
