"""Stand-ins for what Fusile lacks of Numba. A package can import one; using it is an error that says so."""

from collections.abc import Callable
from typing import Any, NoReturn

# Applied while a package is imported, so the error waits until what they decorate is called.
_DECORATORS = {
    *("intrinsic", "generated_jit", "jit", "reduce", "overload_method", "overload_attribute"),
    *("overload_classmethod", "lower_builtin", "lower_getattr", "lower_cast", "lower_constant"),
    *("type_callable", "box", "unbox", "register_model", "register", "make_attribute_wrapper"),
}


class Lacking:
    def __init__(self, name: str, *, is_decorator: bool = False) -> None:
        self._name, self._is_decorator = name, is_decorator

    def __getattr__(self, name: str) -> Any:
        return missing_from(self._name)(name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self._is_decorator:
            self._refuse()
        decorated = Lacking(self._name)
        is_applied = len(args) == 1 and not kwargs and self._name.rpartition(".")[2] not in _TAKE_A_TARGET
        return decorated if is_applied and hasattr(args[0], "__code__") else lambda function: decorated

    def __getitem__(self, key: Any) -> NoReturn:
        self._refuse()

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type, ...]:
        return (type(self._name, (), {"__new__": lambda *args, **kwargs: self._refuse()}),)

    def __repr__(self) -> str:
        return f"<{self._name}, which fusile.numba lacks>"

    def _refuse(self) -> NoReturn:
        raise NotImplementedError(f"fusile.numba lacks `{self._name}`; see docs/numba.md for what to use")


_TAKE_A_TARGET = ("lower_builtin", "type_callable")


def missing_from(module: str) -> Callable[[str], Any]:
    """The `__getattr__` of a module."""

    def stand_in(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if f"{module}.{name}" == "numba.cuda.is_available":
            return lambda: False
        return Lacking(f"{module}.{name}", is_decorator=name in _DECORATORS)

    return stand_in
