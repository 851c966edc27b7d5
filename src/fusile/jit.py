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
    """What `fusile.jit` makes of a function. It compiles itself for the arguments that it is called with.

    `explain` and `ir` show what it compiles to, and `c_function` lets C call it. `__wrapped__` is the
    original function.
    """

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
        """Say which kernel, library call or Python would run each source line, and why.

        Give the arguments of a call. The function is analysed for them, but none of its code runs. If it
        has been called before, the answer also has what those calls found: how often they needed Python,
        why code was compiled again and, with `profile=True`, the time of each kernel.

        Returns a string. A notebook shows it as a page, and its `save(path)` writes that page as HTML.
        Code that does not compile is no error here, even under `strict=True`.
        """
        if holds_dask_array(args, kwargs):
            from fusile.explain import on_cluster

            return on_cluster.explain(self.__wrapped__, args, kwargs, self._options)
        from fusile.explain.inspection import explain

        return explain(self.__wrapped__, args, kwargs, self._options, self._families, self._profile)

    def ir(self, /, *args: Any, stage: str = "fuse", **kwargs: Any) -> str:
        """Return the program as text, as it is after one stage of the compiler.

        Give the arguments of a call; none of the function's code runs. If the function does not compile
        whole, the text is that of the first run of statements that does. `fusile opt` reads it back.

        stage: in order, "parse", "sql", "queries", "infer", "algebra", "represent", "tile", "nests", "fuse",
            "place", "schedule", "buffers" and "ukernels", which give MLIR; or "llvm" or "asm".

        Raises `ValueError` for any other stage, and `CompileError` if nothing compiles or, under
        `strict=True`, if any part does not.
        """
        if holds_dask_array(args, kwargs):
            from fusile.explain import on_cluster

            return on_cluster.ir(self.__wrapped__, args, kwargs, self._options, stage)
        from fusile.explain.inspection import ir

        return ir(self.__wrapped__, args, kwargs, self._options, stage)

    def c_function(self, declaration: str | None = None, /) -> Any:
        """Return a `ctypes` pointer by which C can call this function, as for `scipy.LowLevelCallable`.

        The pointer is valid on any thread for as long as this function lives. A function that only computes
        from its arguments runs without the GIL. Ask again after you redefine a helper that it calls.

        declaration: the C type. By default the result, and each parameter without a default, is a double.
            "double (double, int)", or any other of real numbers: the function gets Python's numbers.
            "double (int, double *)", for `quad` and `nquad`: it gets each double as an argument.
            "int (double *, intptr_t, double *, void *)", for `generic_filter`: it gets the window's array.

        If the function raises, `sys.unraisablehook` prints the error, and C gets NaN, or 0 for an integer.
        With the last form, SciPy raises the error instead.

        Raises `ValueError` for any other declaration, `TypeError` if the function cannot take its arguments,
        and `CompileError` if this platform cannot run machine code or `strict=True` is not met.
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
    """Compile a Python function that uses NumPy, on its first call and again for each new kind of argument.

    Write `@fusile.jit`, `@fusile.jit(**options)` or `fusile.jit(function, **options)`. The functions that it
    calls need no decorator. Python runs whatever does not compile, and later processes load the machine code
    from a cache on disk.

    strict: make a call raise `CompileError`, with the line and the reason, rather than let Python run a part.
    target: "cpu"; "cuda", or an architecture such as "cuda:sm_90"; "opencl", or a type such as "opencl:gpu";
        or "reference", which interprets the IR with NumPy. By default, wherever the arguments are.
    threads: the most threads to use; by default `FUSILE_NUM_THREADS`, or all that the process may use.
    schedule: the text of `transform` scripts that replace Fusile's own choice of tiles and vectors. Start
        from what `f.ir(*args, stage="schedule")` shows.
    reassociate: whether `a @ b @ c` and `(a @ b).sum(0)` may be regrouped where that is faster.
    profile: time each kernel in every call, for `explain` to show.

    Returns a function with the original's results, writes and exceptions. Sums may be regrouped, and
    transcendental functions may differ in their last bits; docs/guide.md lists every difference. It has the
    methods `explain`, `ir` and `c_function`, and its `__wrapped__` is the original.

    Raises `ValueError` or `TypeError` for a bad option, and `TypeError` for what cannot be called. A call may
    also raise `ScheduleError` or `DeviceError` of `fusile.errors`, for its schedule or its target.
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
