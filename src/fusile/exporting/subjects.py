"""Reads what is to be exported: functions and models, with their examples."""

import inspect
import keyword
import os
import re
import types
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fusile.errors import CompileError
from fusile.exporting.binding import kind_of
from fusile.jit import Jitted
from fusile.options import Options


class Subject(NamedTuple):
    """A function or a model that is to be exported, with its examples."""

    name: str
    function: types.FunctionType
    options: Options
    parameters: tuple[str, ...]
    examples: list[tuple[Any, ...]]
    defaults: Mapping[str, str] = {}  # of the last parameters, as source
    outputs: tuple[str, ...] = ()  # the names of a model's outputs
    extents: Mapping[tuple[int, int], int] = {}  # that a model declares, by parameter and axis
    nodes: Mapping[int, str] | None = None  # a model's node for each line of `function`

    def place(self, filename: str, line: int) -> str:
        if self.nodes is not None and filename == self.function.__code__.co_filename:
            return f"node {self.nodes[line]}" if line in self.nodes else "the model"
        return f"{os.path.basename(filename)}:{line}"

    def refusal(self, reason: str) -> CompileError:
        return CompileError(f"cannot export {self.name}: {reason}")


def is_name(text: str) -> bool:
    """Whether it can name a function in both Python and C."""
    return text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


def subject_of(thing: Any, examples: Sequence[Any]) -> Subject:
    if not isinstance(examples, list | tuple) or not examples:
        raise TypeError(f"give a list of examples for {thing!r}")
    if isinstance(thing, Jitted | types.FunctionType):
        return _function(thing, examples)
    if isinstance(thing, str | os.PathLike) or hasattr(thing, "get_inputs"):
        return _model(thing, examples)
    raise TypeError(f"{thing!r} is not a Python function, a model's path or an InferenceSession")


def _function(thing: Any, examples: Sequence[Any]) -> Subject:
    function, options = (
        (thing.__wrapped__, thing._options) if isinstance(thing, Jitted) else (thing, Options())
    )
    if not isinstance(function, types.FunctionType):
        raise TypeError(f"{function!r} is not a Python function")
    name, code = thing.__name__, function.__code__
    if not all(isinstance(each, tuple | list) for each in examples):
        raise TypeError(f"each example for {name} must be a tuple of its arguments")
    if len({len(each) for each in examples}) > 1:
        raise TypeError(f"the examples for {name} must have the same number of arguments")
    try:
        inspect.signature(function, follow_wrapped=False).bind(*examples[0])
    except TypeError as error:
        raise TypeError(f"the examples do not fit {name}: {error}") from None
    named = code.co_varnames[: code.co_argcount]
    parameters = _names([named[n] if n < len(named) else f"argument{n}" for n in range(len(examples[0]))])
    defaults = _defaults(function, parameters)
    return _checked(Subject(name, function, options, parameters, list(map(tuple, examples)), defaults))


def _defaults(function: types.FunctionType, parameters: Sequence[str]) -> dict[str, str]:
    """The source of the last parameters' defaults, as far back as they can be written as literals."""
    given, found = function.__defaults__ or (), {}
    pairs = zip(parameters[function.__code__.co_argcount - len(given) :], given)
    for name, value in reversed(list(pairs) if len(parameters) <= function.__code__.co_argcount else []):
        if value is not None and (type(value) not in (bool, int, float) or value - value != 0):
            break
        found[name] = repr(value)
    return found


def _model(thing: Any, examples: Sequence[Any]) -> Subject:
    from fusile.onnx import InferenceSession

    is_loaded = isinstance(thing, InferenceSession)
    session = thing if is_loaded else InferenceSession(thing, strict=True)
    (name,), inputs = _names(["model" if is_loaded else Path(thing).stem]), session.get_inputs()
    if not all(isinstance(each, Mapping) for each in examples):
        raise TypeError(f"each example for {name} must be a dict of its inputs")
    translation = session._translation
    assert isinstance(translation.function, types.FunctionType)
    subject = Subject(
        name,
        translation.function,
        session._compiled._options,
        _names([each.name for each in inputs]),
        [tuple(session._arguments(each)) for each in examples],
        outputs=_names([each.name for each in session.get_outputs()]),
        extents={
            (position, axis): extent
            for position, each in enumerate(inputs)
            for axis, extent in enumerate(each.shape)
            if isinstance(extent, int)
        },
        nodes=translation.nodes,
    )
    for node in translation.interpreted:
        raise subject.refusal(f"node {node} does not compile")
    for position in translation.listed:
        raise subject.refusal(f"the values of the input {inputs[position].name!r} decide a shape")
    return _checked(subject)


def _names(texts: Sequence[str]) -> tuple[str, ...]:
    """Distinct identifiers that resemble these texts."""
    names: list[str] = []
    for text in texts:
        name = re.sub(r"\W", "_", text, flags=re.ASCII)
        while not is_name(name) or name in names:
            name = f"{name}_" if name.isidentifier() else f"x{name}"
        names.append(name)
    return tuple(names)


def _checked(subject: Subject) -> Subject:
    if not is_name(subject.name):
        raise subject.refusal("C cannot spell its name")
    if subject.options.target not in (None, "cpu"):
        raise subject.refusal(f"its target is {subject.options.target!r}, and a library runs on the CPU")
    for example in subject.examples:
        for parameter, thing in zip(subject.parameters, example):
            try:
                kind_of(thing)
            except TypeError as error:
                raise subject.refusal(f"argument {parameter}: {error}") from None
    return subject._replace(
        options=subject.options._replace(strict=True, profile=False),
        examples=[tuple(map(_plain, each)) for each in subject.examples],
    )


def _plain(thing: Any) -> Any:
    """An example's argument as C would describe it: aligned, of no subclass, and no `fusile.constant`."""
    if not isinstance(thing, np.ndarray):
        return thing
    is_regular = thing.flags.aligned and all(stride % thing.itemsize == 0 for stride in thing.strides)
    return (np.asarray(thing) if is_regular else np.array(thing)).view(np.dtype(thing.dtype.name))
