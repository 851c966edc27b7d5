"""The library functions that take a user's function, only call it, and do not keep it."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

# By package, each with the position of the function among its parameters.
_TAKERS = {
    "scipy": {
        **dict.fromkeys(("minimize", "minimize_scalar", "least_squares", "leastsq", "curve_fit"), 0),
        **dict.fromkeys(("fmin", "fminbound", "fmin_bfgs", "fmin_cg", "fmin_l_bfgs_b", "fmin_powell"), 0),
        **dict.fromkeys(("basinhopping", "brute", "differential_evolution", "dual_annealing", "shgo"), 0),
        **dict.fromkeys(("root", "root_scalar", "fsolve", "fixed_point", "newton"), 0),
        **dict.fromkeys(("bisect", "brenth", "brentq", "ridder", "toms748"), 0),
        **dict.fromkeys(("quad", "quad_vec", "dblquad", "tplquad", "nquad", "fixed_quad"), 0),
        **dict.fromkeys(("solve_ivp", "solve_bvp", "odeint"), 0),
        **dict.fromkeys(("approx_fprime", "generic_filter", "bootstrap", "permutation_test"), 1),
    },
    "numpy": {"apply_along_axis": 0, "fromfunction": 0},
    "pandas": dict.fromkeys(("apply", "map", "transform", "agg", "aggregate", "pipe"), 0),
}
_DERIVATIVES = ("jac", "hess", "hessp", "fprime", "fprime2", "Dfun")
NAMES = frozenset(name for names in _TAKERS.values() for name in names)


class Taker:
    """Knows which arguments of one library function are functions that it calls."""

    def __init__(self, parameters: list[inspect.Parameter], place: int) -> None:
        self._positional = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
        self._taken = {
            self._positional[place],
            *(each.name for each in parameters if each.name in _DERIVATIVES),
        }

    def swapped(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], swap: Callable[[Any], Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        given = dict(zip(self._positional, args)) | kwargs
        # The user's own method would be given the function, and another engine would compile it.
        if callable(given.get("method")) or given.get("engine") is not None or "minimizer_kwargs" in given:
            return args, kwargs
        first = [swap(each) if name in self._taken else each for name, each in zip(self._positional, args)]
        named = {name: swap(each) if name in self._taken else each for name, each in kwargs.items()}
        return (*first, *args[len(first) :]), named


def taker_of(callee: Any) -> Taker | None:
    is_method = type(callee) is types.MethodType
    function = callee.__func__ if is_method else callee
    is_function = (
        type(function) is types.FunctionType or type(function).__name__ == "_ArrayFunctionDispatcher"
    )
    if not is_function or function.__name__ not in _TAKERS.get(
        (function.__module__ or "").partition(".")[0], ()
    ):
        return None
    return _taker(function, is_method)


@functools.lru_cache(maxsize=128)
def _taker(function: Any, is_method: bool) -> Taker | None:
    package = function.__module__.partition(".")[0]
    parameters = list(inspect.signature(function).parameters.values())[is_method:]
    place = _TAKERS[package][function.__name__]
    is_named = place < len(parameters) and parameters[place].kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD
    # A styler keeps its functions for later.
    is_lazy = str(function.__module__).startswith("pandas.io")
    return (
        Taker(parameters, place) if is_named and is_method == (package == "pandas") and not is_lazy else None
    )
