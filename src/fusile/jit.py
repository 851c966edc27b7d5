"""The decorator. Until a call misses the code cache, nothing here imports the compiler."""

from __future__ import annotations

import functools
import os
import types
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from fusile.cluster.detecting import holds_dask_array
from fusile.driver import pickling
from fusile.errors import CompileError
from fusile.options import Options
from fusile.runtime.bound_methods import BoundMethod

if TYPE_CHECKING:
    from fusile.driver.backends.interface import BackendMaker
    from fusile.driver.family import Family
    from fusile.driver.variants import Variants
    from fusile.explain.pages.explanation import Explanation
    from fusile.runtime.profile import Profile

P = ParamSpec("P")
R = TypeVar("R")


class Jitted(Generic[P, R]):
    """A function that compiles itself for the arguments that it is called with."""

    # A slot, so that a call goes from the interpreter straight to the native dispatcher.
    # The private ones are slots so that `functools.wraps` does not copy them.
    __slots__ = ("__call__", "__dict__", "__weakref__", "_families", "_options", "_profile")

    if TYPE_CHECKING:
        __wrapped__: Any
        __qualname__: str

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def __init__(self, function: Callable[P, R], options: Options) -> None:
        functools.update_wrapper(self, function)
        self._options = options
        self._families: list[Family] = []  # one for each back end that it has used
        self._profile: Profile | None = None
        if options.profile:
            from fusile.runtime import profile

            self._profile = profile.Profile()
        self._use(self._first_call)

    def _use(self, entry: Callable[..., Any]) -> None:
        self.__call__ = entry  # type: ignore[method-assign]

    def _first_call(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.__call__ == self._first_call:
            self._use(self._profile.around(self._entry()) if self._profile else self._entry())
            if self._options.schedule is not None:
                from fusile.runtime import script_use

                with script_use.checked(self.__wrapped__, self._options.schedule):
                    return self(*args, **kwargs)
        return self(*args, **kwargs)

    def _entry(self) -> Callable[..., Any]:
        from fusile.driver.backends.cpu import Cpu  # `import fusile` does without LLVM
        from fusile.lowlevel.machines import current_machine, runs_here
        from fusile.runtime import trust

        function, options = self.__wrapped__, self._options
        if os.environ.get("FUSILE_DISABLE", "0") not in ("", "0"):
            return function  # type: ignore[no-any-return]
        if isinstance(function, types.MethodType):
            unbound = Jitted(function.__func__, options)
            unbound._families = self._families
            return types.MethodType(unbound._entry(), function.__self__)
        machine = current_machine() if trust.can_run() else None
        if not isinstance(function, types.FunctionType) or machine is None or not runs_here(machine):
            if options.strict:
                plain = isinstance(function, types.FunctionType)
                raise CompileError(
                    "this platform cannot run Fusile's code"
                    if plain
                    else f"{function!r} is not a Python function"
                )
            return function  # type: ignore[no-any-return]
        if options.target == "reference":
            from fusile.driver.backends.reference import Reference

            return self._family(Reference, options).entry
        if options.is_for_device:
            return self._on_device
        family = self._family(Cpu, options)
        family.variants[0].divert = self._entry_elsewhere
        return family.entry

    def _family(self, backend: BackendMaker, options: Options) -> Family:
        from fusile.driver.family import Family

        self._families.append(family := Family(self.__wrapped__, options, backend))
        return family

    @property
    def _variants(self) -> list[Variants]:
        """Of the function, its regions, its loops and its helpers."""
        return [each for family in self._families for each in family.variants]

    def _entry_elsewhere(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Callable[..., Any] | None:
        """For a call whose arrays are not in this process's memory."""
        from fusile.runtime.devices.foreign import any_among

        if holds_dask_array(args, kwargs):
            return self._on_cluster
        follows = self._options.target is None and any_among((*args, *kwargs.values()))
        return self._on_device if follows else None

    @functools.cached_property
    def _on_device(self) -> Callable[..., Any]:
        from fusile.driver.backends.device import Device

        options = self._options._replace(target=self._options.target or "cuda")
        return self._family(Device, options).entry

    @functools.cached_property
    def _on_cluster(self) -> Callable[..., Any]:
        from fusile.driver.backends.cluster import OnCluster, giving_dask_arrays

        return giving_dask_arrays(self._family(OnCluster, self._options).entry)

    def explain(self, /, *args: P.args, **kwargs: P.kwargs) -> Explanation:
        """For each source line: which kernel, library call or Python runs it, and why. Runs nothing.

        The result is a string. A notebook shows it as a page, and its `save(path)` writes that page.
        """
        if holds_dask_array(args, kwargs):
            from fusile.explain import on_cluster

            return on_cluster.explain(self.__wrapped__, args, kwargs, self._options)
        from fusile.explain.inspection import explain

        return explain(self.__wrapped__, args, kwargs, self._options, self._families, self._profile)

    def ir(self, /, *args: Any, stage: str = "fuse", **kwargs: Any) -> str:
        """The program for these arguments after a stage of the compiler, as text. Runs nothing."""
        if holds_dask_array(args, kwargs):
            from fusile.explain import on_cluster

            return on_cluster.ir(self.__wrapped__, args, kwargs, self._options, stage)
        from fusile.explain.inspection import ir

        return ir(self.__wrapped__, args, kwargs, self._options, stage)

    def c_function(self, declaration: str | None = None, /) -> Any:
        """A `ctypes` pointer by which C can call this function, as for `scipy.LowLevelCallable`.

        `declaration` is its C type, such as "double (double, int)"; by default, all are doubles. The address
        is valid for as long as this function lives.
        """
        from fusile.driver import c_pointers

        made = self._c_functions.setdefault(declaration, [])
        if not made or not c_pointers.is_up_to_date(made[-1]):
            made.append(c_pointers.for_declaration(self, declaration))
        return made[-1]

    @functools.cached_property
    def _c_functions(self) -> dict[str | None, list[Any]]:
        return {}

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else BoundMethod(self, instance)

    _envoys = functools.cached_property(pickling.Envoys)

    def __reduce_ex__(self, protocol: Any) -> Any:
        inherited = {"__wrapped__", *dir(Jitted), *dir(self.__wrapped__)}
        own = {name: value for name, value in vars(self).items() if name not in inherited}
        return pickling.reduced(self, (self.__wrapped__, self._options, own), protocol)

    def __setstate__(self, courier: Any) -> None:
        if not hasattr(self, "_options"):  # or else it was found by name
            function, options, own = courier.contents
            Jitted.__init__(self, function, options)
            vars(self).update(own)

    def __repr__(self) -> str:
        return f"<fusile.jit of {self.__wrapped__!r}>"


@overload
def jit(
    function: Callable[P, R],
    /,
    *,
    strict: bool = ...,
    target: str | None = ...,
    threads: int | None = ...,
    schedule: str | None = ...,
    reassociate: bool = ...,
    profile: bool = ...,
) -> Jitted[P, R]: ...


@overload
def jit(
    *,
    strict: bool = ...,
    target: str | None = ...,
    threads: int | None = ...,
    schedule: str | None = ...,
    reassociate: bool = ...,
    profile: bool = ...,
) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...


def jit(
    function: Any = None,
    /,
    *,
    strict: bool = False,
    target: str | None = None,
    threads: int | None = None,
    schedule: str | None = None,
    reassociate: bool = True,
    profile: bool = False,
) -> Any:
    """Compile a NumPy function on its first call, and again for each new kind of argument.

    strict: raise `CompileError` rather than let Python run any part.
    target: "cpu", "cuda", "cuda:sm_90", "opencl", or "reference" to interpret the IR with NumPy. By default,
        wherever the arguments are.
    threads: the most threads to use; by default `FUSILE_NUM_THREADS`, or all that the process may use.
    schedule: `transform` scripts, as `ir(stage="schedule")` shows them.
    reassociate: whether a chain of matrix products may be regrouped.
    profile: time each kernel in every call, for `explain` to show.
    """
    options = Options(strict, target, threads, schedule, reassociate, profile)
    options.check()

    def decorate(function: Any) -> Any:
        if isinstance(function, staticmethod | classmethod):
            return type(function)(decorate(function.__func__))
        if not callable(function):
            raise TypeError(f"fusile.jit takes a function, not {type(function).__name__}")
        return Jitted(function.__wrapped__ if isinstance(function, Jitted) else function, options)

    return decorate if function is None else decorate(function)
