"""Makes functions from generated source. Each carries its text, so that the compiler can find it."""

import ast
import builtins
import inspect
import itertools
import sys
import types
from typing import Any

import numpy as np

from fusile.frontends.python.source import MODEL, OWN_TEXT
from fusile.library.numba.helpers import HELPERS, PREFIX

_HELPERS = {name: getattr(sys.modules[module], own) for name, (module, own) in HELPERS.items()}
_HELPERS[f"{PREFIX}numpy"] = np


def function_from(text: str, model: types.FunctionType, names: dict[str, Any]) -> types.FunctionType:
    """The function that the text defines, under the name, module and file of the model."""
    module = compile(text, model.__code__.co_filename, "exec", dont_inherit=True)
    (code,) = (each for each in module.co_consts if isinstance(each, types.CodeType))
    namespace = {
        "__builtins__": vars(builtins),
        "__name__": model.__module__,
        OWN_TEXT: text,
        MODEL: model,
    }
    function = types.FunctionType(code, namespace | _HELPERS | names)
    function.__qualname__ = model.__qualname__
    return function


def with_defaults_of(model: types.FunctionType, function: types.FunctionType) -> types.FunctionType:
    function.__defaults__, function.__kwdefaults__ = model.__defaults__, model.__kwdefaults__
    return function


def defined(model: types.FunctionType, parameters: str, lines: list[str], **names: Any) -> types.FunctionType:
    """A function of these lines, at the model's file and line. In them, `$x` is a helper or `names["x"]`."""
    body = " " + lines[0] if len(lines) == 1 else "".join(f"\n    {line}" for line in lines)
    text = "\n" * (model.__code__.co_firstlineno - 1) + f"def {name_of(model)}({parameters}):{body}\n"
    return function_from(
        text.replace("$", PREFIX), model, {PREFIX + name: each for name, each in names.items()}
    )


def raising(model: types.FunctionType, failure: Exception) -> types.FunctionType:
    """A function that raises `failure`, so that an error found while compiling is raised by the call."""
    return defined(model, "*args, **kwargs", ["raise $failure"], failure=failure)


def name_of(function: types.FunctionType) -> str:
    return function.__code__.co_name if function.__code__.co_name.isidentifier() else "lambda_"


def parameters_of(function: types.FunctionType) -> list[inspect.Parameter]:
    return list(inspect.signature(function, follow_wrapped=False).parameters.values())


def header(parameters: list[inspect.Parameter]) -> str:
    bare = [each.replace(default=each.empty, annotation=each.empty) for each in parameters]
    return str(inspect.Signature(bare))[1:-1]


def passed_on(parameter: inspect.Parameter, value: str = "") -> str:
    """The source that passes a parameter, or `value` in its place, to a function with the same parameters."""
    marks: dict[Any, str] = {
        parameter.VAR_POSITIONAL: "*",
        parameter.VAR_KEYWORD: "**",
        parameter.KEYWORD_ONLY: f"{parameter.name}=",
    }
    return marks.get(parameter.kind, "") + (value or parameter.name)


def on_own_lines(definition: ast.FunctionDef) -> str:
    """The source, with each statement on the line that it has in the tree, so that errors point there."""
    text = ast.unparse(definition)
    olds, news = (
        [n for n in ast.walk(tree) if isinstance(n, ast.stmt)] for tree in (definition, ast.parse(text))
    )
    wanted, joints = dict[int, int](), dict[int, str]()
    for old, new in zip(olds, news):
        wanted[new.lineno] = old.lineno
        for field in ("body", "orelse"):
            block = list(zip(getattr(old, field, ()), getattr(new, field, ())))
            is_simple = [not hasattr(each, "body") for each, _ in block]
            if (
                field == "body"
                and block
                and all(is_simple)
                and {each.lineno for each, _ in block} == {old.lineno}
            ):
                joints[block[0][1].lineno] = " "
            for place, ((before, _), (each, made)) in enumerate(itertools.pairwise(block)):
                if before.lineno == each.lineno and is_simple[place] and is_simple[place + 1]:
                    joints[made.lineno] = "; "
    lines: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        if number in joints:
            lines[-1] += joints[number] + line.strip()
        elif line.strip():
            lines += [""] * (wanted.get(number, 0) - len(lines) - 1) + [line]
    return "\n".join(lines) + "\n"
