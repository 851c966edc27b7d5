"""What a program hands to Python when it stops part-way: where each function stood, and its variables."""

import itertools
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView, Sequence
from typing import Any, NamedTuple, Self, TypeAlias, cast

PythonFunction: TypeAlias = Any  # as a field of a named tuple, mypy would take a `FunctionType` for a method
Scopes: TypeAlias = Sequence[tuple[frozenset[str], Mapping[str, types.CellType]]]  # innermost first

# The prefixes of the names of a frame's extras. A number follows: a statement's, or an expression's in it.
DONE, TRIPS, LEAVING = "_fusile_done", "_fusile_trips", "_fusile_leaving"
HELD = "_fusile_held"  # the iterators and context managers that callouts keep, by their statement's number
OUTCOME = "_fusile_outcome"  # gives what the interrupted call gave, or raises what it raised
MADE = "_fusile_made_here"  # the instance that an `__init__` is called for, which is the result of its frame
RUNNING = ...  # in place of a loop's remaining items: they come from the generator in the frame before


class Point(NamedTuple):
    """A place in a function. Its statements are numbered in the order of the text."""

    statement: int
    when: str  # "at" the statement, "after" it, or "raising" the pending exception there
    extras: tuple[str, ...] = ()
    call: int | None = None  # the expression whose function is the next frame
    site: int | None = None  # the statement at which the program began, unless it is for the whole function
    end: int | None = None  # in that one's block, where a region ends; None for the trips of a loop
    text: str = ""  # that defines the function, in case its file has changed since


class Frame(NamedTuple):
    point: Point
    function: PythonFunction
    cells: Any  # by name; or a region's own tuple
    extras: tuple[Any, ...]


class Generator:
    """A suspended generator. The driver gives it its `items`, before Python goes on."""

    items: Iterator[Any]

    def __init__(self, frame: Frame) -> None:
        self.frame = frame

    def __iter__(self) -> Iterator[Any]:
        return self.items

    def __next__(self) -> Any:
        return next(self.items)


class Comprehension(NamedTuple):
    """Stands for the function of a frame that is a comprehension inside `owner`."""

    owner: PythonFunction
    span: tuple[int | None, ...]
    scopes: Scopes


class Suspension:
    """The frames of an interrupted call, innermost first, with the error that is pending."""

    __slots__ = ("error", "frames", "generators")

    def __init__(
        self, pending: "Suspension | BaseException | None", generators: tuple[Generator, ...], *frames: Frame
    ) -> None:
        """`pending` is what the innermost of these frames is waiting for."""
        self.frames: list[Frame] = pending.frames if isinstance(pending, Suspension) else []
        self.error: BaseException | None = pending.error if isinstance(pending, Suspension) else pending
        self.frames += frames
        self.generators: tuple[Generator, ...] = pending.generators if isinstance(pending, Suspension) else ()
        self.generators += generators


class Cells(dict[str, types.CellType]):
    def __missing__(self, name: str) -> types.CellType:
        return self.setdefault(name, types.CellType())


class Trips(NamedTuple):
    """A loop's items from `start` on. Unlike an iterator's, they can be read by compiled code.

    A recipe is ("iter", items), ("reversed", recipe), ("enumerate", recipe, first) or ("zip", *recipes).
    For a container that may have changed, it is ("backwards", list, length) or
    ("sized", recipe, it, length, error).
    """

    recipe: tuple[Any, ...]
    start: int = 0

    @classmethod
    def of(cls, items: Any) -> Self:
        return items if isinstance(items, cls) else cls(("iter", items))

    def __iter__(self) -> Iterator[Any]:
        items: Iterator[Any] = _items(self.recipe, self.start)
        return items


def _items(recipe: tuple[Any, ...], start: int) -> Any:
    match recipe:
        case "enumerate", inner, first:
            return enumerate(_items(inner, start), first + start if start else first)
        case "zip", *inners:
            return zip(*(_items(inner, start) for inner in inners))
        case "reversed", ("iter", sequence):
            return reversed(sequence[: len(sequence) - start] if start else sequence)
        case "backwards", items, length:
            return map(
                items.__getitem__, itertools.takewhile(lambda n: n < len(items), range(length)[::-1][start:])
            )
        case "sized", inner, container, length, message:
            if len(container) == length:
                return _items(inner, start)
            return _if_restored(inner, start, lambda: len(container) == length, message)
    _, sequence = recipe
    if type(sequence) is list:  # it may grow meanwhile
        rest: Any = iter(sequence if start <= len(sequence) else [])
        rest.__setstate__(start)
        return rest
    if isinstance(sequence, MappingView | deque | set):  # its own iterator notices later changes
        rest = iter(cast(Iterable[Any], sequence))
        next(itertools.islice(rest, start, start), None)
        return rest
    return iter(sequence[start:] if start else sequence)


def _if_restored(
    recipe: tuple[Any, ...], start: int, holds: Callable[[], bool], message: str
) -> Iterator[Any]:
    """The remaining items of a container that has changed size, if the rest of this trip changes it back."""
    if not holds():
        raise RuntimeError(message)
    yield from _items(recipe, start)


def trips(recipe: tuple[Any, ...], start: int = 0) -> Iterable[Any]:
    """A loop's remaining items.

    For a dict, a set or a deque that is an iterator, to notice changes from now on.
    """
    return _items(recipe, start) if _has_sized(recipe) else Trips(recipe, start)


def _has_sized(recipe: tuple[Any, ...]) -> bool:
    kind, *parts = recipe
    inner = parts if kind == "zip" else parts[:1] if kind == "enumerate" else []
    return kind == "sized" or any(map(_has_sized, inner))


def view(mapping: Any, name: str) -> Any:
    return mapping is not None and getattr(mapping, name)()


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield constant
            yield from nested_code(constant)


def inner_function(
    owner: types.FunctionType,
    number: int,
    defaults: tuple[Any, ...],
    keyword_defaults: dict[str, Any],
    scopes: Scopes,
) -> types.FunctionType:
    """The function that a `def` or a `lambda` inside `owner` would have made."""
    function = closed(next(itertools.islice(nested_code(owner.__code__), number, None)), owner, scopes)
    function.__defaults__, function.__kwdefaults__ = defaults or None, keyword_defaults or None
    return function


def closed(code: types.CodeType, owner: types.FunctionType, scopes: Scopes) -> types.FunctionType:
    outermost = dict(zip(owner.__code__.co_freevars, owner.__closure__ or ()))
    closure = tuple(
        next((cells for names, cells in scopes if name in names), outermost)[name]
        for name in code.co_freevars
    )
    return types.FunctionType(code, owner.__globals__, None, None, closure)
