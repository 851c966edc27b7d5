"""A decorated method, bound to an instance. Python's own would not pass `self` to `explain` and `ir`."""

import inspect
import types
from typing import Any


class _OfFunction(str):
    """For `__doc__` and `__module__`, which a class has itself, so that `__getattr__` is not asked."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, method: Any, owner: type | None = None) -> Any:
        return str(self) if method is None else getattr(method.__func__, self._name)


class BoundMethod:
    __doc__, __module__ = _OfFunction(), _OfFunction(__name__)
    __slots__ = ("__call__", "__func__", "__self__", "__weakref__")

    __class__ = types.MethodType  # type: ignore[assignment]

    def __init__(self, function: Any, instance: Any) -> None:
        self.__func__, self.__self__ = function, instance
        self.__call__ = types.MethodType(function.__call__, instance)

    def _with_instance(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """The arguments with the instance in front, unless the caller has put it there."""
        if args and args[0] is self.__self__:
            try:
                inspect.signature(self.__func__).bind(self.__self__, *args, **kwargs)
            except TypeError:
                return args
        return self.__self__, *args

    def explain(self, /, *args: Any, **kwargs: Any) -> Any:
        """Say what would run each line, for this instance. See `help(fusile.jit(f).explain)`."""
        return self.__func__.explain(*self._with_instance(args, kwargs), **kwargs)

    def ir(self, /, *args: Any, stage: str = "fuse", **kwargs: Any) -> Any:
        """The method's program after a stage, for this instance. See `help(fusile.jit(f).ir)`."""
        return self.__func__.ir(*self._with_instance(args, kwargs), stage=stage, **kwargs)

    def _plain(self) -> types.MethodType:
        return types.MethodType(self.__func__, self.__self__)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__func__, name)

    def __eq__(self, other: object) -> bool:
        return self._plain() == (other._plain() if type(other) is BoundMethod else other)

    def __hash__(self) -> int:
        return hash(self._plain())

    def __repr__(self) -> str:
        return repr(self._plain())

    def __reduce__(self) -> Any:
        return self._plain().__reduce__()
