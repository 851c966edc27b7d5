"""What the driver needs of any back end."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

from fusile.frontends.python.sites import Site
from fusile.options import Options
from fusile.runtime import matching
from fusile.runtime.program import Counts, Declined, Program
from fusile.runtime.suspension import PythonFunction, Suspension

if TYPE_CHECKING:
    from fusile.frontends.python.regions import Trace

Entry: TypeAlias = Callable[..., Any]
Listener: TypeAlias = Callable[[], None]


class Code(NamedTuple):
    """What is compiled: a function, or the region of it that starts at `site`."""

    function: PythonFunction
    site: Site | None
    options: Options
    is_helper: bool = False  # nobody asked for it to be compiled, so it must pay for itself
    is_callback: bool = False  # a helper that a library calls, with no hook in between
    takes_callee: bool = False  # its first argument is the function to run, which has `function`'s code

    @property
    def place(self) -> tuple[str, int]:
        code, site = self.function.__code__, self.site
        return code.co_filename, code.co_firstlineno if site is None else site.statement.lineno


class Fallbacks(NamedTuple):
    """How Python runs the code, or part of it."""

    plain: Entry  # all of it, this once
    resume: Callable[[Suspension], Any]  # what a program has left undone
    declined: Callable[[Declined], Entry]  # gives what to call, from now on, where the code does not compile


class Backend(abc.ABC):
    """Lowers and runs the programs for one piece of code. Its `entry` calls `miss` if none fits a call."""

    # Its host programs are machine code. Only those have calls, callouts and handlers, and a known price.
    is_native: ClassVar[bool] = False
    is_for_python: ClassVar[bool] = True  # as a `Request` has it
    # The tracer assumes less after each variant whose assumptions a call broke. It starts from this count.
    misses: ClassVar[int] = 0
    entry: Entry

    def __init__(self, code: Code, fallbacks: Fallbacks, miss: Entry) -> None:
        self.code, self.fallbacks, self.miss = code, fallbacks, miss

    @property
    def identity(self) -> str | None:
        """Names its code in the disk cache. None if that is not stored."""
        return None

    def seeing(self) -> contextlib.AbstractContextManager[object]:
        """Within this, the tracer and the guards take the back end's own arrays for ndarrays."""
        return contextlib.nullcontext()

    def match(
        self, record: Program | Declined, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> list[Any] | None:
        """The objects of the record's slots, if it is for calls like this one."""
        with self.seeing():
            return matching.match(record.signature, self.code.function, args, kwargs)

    @abc.abstractmethod
    def lower(self, trace: Trace) -> Any:
        """Run the stages. Gives the `code` of a program."""

    @abc.abstractmethod
    def add(self, record: Program | Declined, objects: list[Any], fallback: Entry | None = None) -> object:
        """Add a variant, and give it.

        `entry` then runs the program for calls that fit, or `fallback` if it was declined.
        """

    @abc.abstractmethod
    def attempt(self, variant: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """The result of the call, or MISSED if the variant does not fit it."""

    def counts(self, variant: Any) -> Counts:
        """How often a variant has run, restarted and called out. Zeros if the back end does not count."""
        return Counts(0, 0, ())


BackendMaker: TypeAlias = Callable[[Code, Fallbacks, Entry], Backend]
