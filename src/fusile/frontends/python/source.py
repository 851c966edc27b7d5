"""Finds the syntax tree of a live function, and only if that text still compiles to its bytecode."""

import __future__

import ast
import contextlib
import functools
import inspect
import itertools
import linecache
import os
import random
import sysconfig
import types
import warnings
from dataclasses import dataclass
from typing import Any, TypeAlias

from fusile.frontends.python import limits
from fusile.frontends.python.liveness import Liveness, assigned, rebound_elsewhere
from fusile.frontends.python.outline import Outline, own_nodes, yields
from fusile.runtime import carried_sources, recovered_sources
from fusile.runtime.suspension import nested_code

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

FUTURE_FLAGS = __future__.annotations.compiler_flag
_CONDITIONAL = (ast.BoolOp, ast.IfExp, ast.ListComp, ast.GeneratorExp, ast.Assert)
_FRAME_FUNCTIONS = ("locals", "vars", "eval", "exec", "dir", "breakpoint")
_FRAME_ATTRIBUTES = ("_getframe", "currentframe")
_TEXT_EVALUATORS = ("query", "eval", "evaluate")  # of pandas and numexpr, which read their caller's variables
_SHARED_NAMES = ("<string>", "<stdin>")  # `linecache` may have one text under such a name, but there are many
_CHANGED = "its source has changed since it was loaded, or a tool has rewritten its bytecode"
# The globals of a generated function that hold its text, and the user's function that it stands for.
OWN_TEXT, MODEL = "_fusile_text", "_fusile_model"
MISSING_SOURCE = "its source is not available; define it in a file or a notebook"


class NoSource(Exception):
    """The message says why the function can only run as it is."""


class _OtherText(NoSource):
    """This text does not define the code."""


@dataclass(frozen=True, eq=False)
class Source:
    node: Definition
    filename: str
    text: str = ""  # of the top-level statement that holds it, on its own lines
    span: tuple[int | None, ...] | None = None  # of the comprehension that it has been made from

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "<lambda>")

    @functools.cached_property
    def body(self) -> list[ast.stmt]:
        if isinstance(self.node, ast.Lambda):
            return [ast.copy_location(ast.Return(self.node.body), self.node.body)]
        return self.node.body

    @functools.cached_property
    def parameters(self) -> list[str]:
        return [node.arg for node in ast.iter_child_nodes(self.node.args) if isinstance(node, ast.arg)]

    @functools.cached_property
    def locals(self) -> frozenset[str]:
        shared = {
            name
            for node in self.own_nodes
            if isinstance(node, ast.Global | ast.Nonlocal)
            for name in node.names
        }
        return frozenset(self.parameters).union(*map(assigned, self.body)) - shared

    @functools.cached_property
    def globals(self) -> frozenset[str]:
        declared = (node.names for node in self.own_nodes if isinstance(node, ast.Global))
        return frozenset[str]().union(*declared)

    @functools.cached_property
    def size(self) -> int:
        return sum(isinstance(node, ast.expr) for node in self.nodes)

    @functools.cached_property
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.node))

    @functools.cached_property
    def own_nodes(self) -> list[ast.AST]:
        return list(own_nodes(self.body))

    @functools.cached_property
    def masks(self) -> bool:
        """Whether it has an operator that could bring a very large integer back into a word."""
        return any(isinstance(node, ast.BitAnd | ast.Mod) for node in self.nodes)

    @functools.cached_property
    def is_generator(self) -> bool:
        return yields(self.body)

    @functools.cached_property
    def conditional_bindings(self) -> frozenset[ast.NamedExpr]:
        """Each `:=` that its statement may skip or repeat."""
        chains = (n for n in self.own_nodes if isinstance(n, ast.Compare) and len(n.ops) > 1)
        holders = [*chains, *(node for node in self.own_nodes if isinstance(node, _CONDITIONAL))]
        return frozenset(n for holder in holders for n in ast.walk(holder) if isinstance(n, ast.NamedExpr))

    @functools.cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.body, self.parameters[:1])

    @functools.cached_property
    def outline(self) -> Outline:
        return Outline(self.body)

    @functools.cached_property
    def rebound_elsewhere(self) -> frozenset[str]:
        return rebound_elsewhere(self.nodes) & self.locals


@functools.lru_cache(maxsize=256)
def nested_source(node: Definition, filename: str, text: str) -> Source:
    source = Source(node, filename, text)
    if source.size > limits.MOST_NODES:
        raise NoSource(limits.TOO_LONG)
    for child in source.own_nodes:
        if (inspector := _frame_inspector(child, source)) is not None:
            raise NoSource(f"it looks at its own frame with `{inspector}`")
        match child:
            case ast.Expr(ast.Call(ast.Attribute(_, "resize"))):
                raise NoSource("`resize` in place counts an array's references; use `np.resize`")
    for child in source.nodes:  # in a class, Python would have changed such a name
        name = getattr(child, "id", None) or getattr(child, "attr", None) or getattr(child, "arg", None) or ""
        if name.startswith("__") and not name.endswith("__") and (not text or "class " in text):
            raise NoSource(f"it uses the private name `{name}`")
    return source


def _frame_inspector(node: ast.AST, source: Source) -> str | None:
    match node:
        case ast.Name(name) if name in _FRAME_FUNCTIONS and name not in source.locals:
            return name
        case ast.Attribute(_, name) if name in _FRAME_ATTRIBUTES:
            return name
        case ast.Call(ast.Attribute(_, name), [ast.Constant(str()) | ast.JoinedStr(), *_]) if (
            name in _TEXT_EVALUATORS
        ):
            return name
    return None


@functools.lru_cache(maxsize=32)
def parse(text: str, filename: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(text, filename)


def _compiles_to(statements: list[ast.stmt], code: types.CodeType) -> bool:
    flags = code.co_flags & FUTURE_FLAGS | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(SyntaxError):
        module = compile(ast.Module(statements, []), code.co_filename, "exec", flags, dont_inherit=True)
        return any(candidate == code for candidate in nested_code(module))
    return False


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", []))])


def defines(node: ast.AST, code: types.CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        return (node.name, _first_line(node)) == (code.co_name, code.co_firstlineno)
    if not isinstance(node, ast.Lambda) or (code.co_name, code.co_firstlineno) != ("<lambda>", node.lineno):
        return False
    # Several lambdas may share a line. One instruction computes, or returns, exactly this one's body.
    body = node.body
    spans = {span for span in code.co_positions() if span[2] or span[3]}
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    inside = [start <= (a or 0, c or 0) and (b or 0, d or 0) <= end for a, b, c, d in spans]
    own = (node.lineno, node.end_lineno, node.col_offset, node.end_col_offset)
    return bool(inside) and all(ok or span == own for ok, span in zip(inside, spans))


def _find(code: types.CodeType, module_globals: dict[str, Any], *, trusted: bool) -> Source:
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise NoSource("it is a coroutine")
    if OWN_TEXT in module_globals:
        return _find_in(module_globals[OWN_TEXT], code, trusted=True)
    text = "".join(linecache.getlines(code.co_filename, module_globals))
    try:
        return _find_in(text, code, trusted=trusted)
    except _OtherText:
        if text and code.co_filename not in _SHARED_NAMES:
            raise
    for other in itertools.chain(recovered_sources.candidates(code), carried_sources.received()):
        with contextlib.suppress(_OtherText):
            return _find_in(other, code, trusted=False)
    raise NoSource(MISSING_SOURCE)


def _find_in(text: str, code: types.CodeType, *, trusted: bool) -> Source:
    try:
        tree = parse(text, code.co_filename)
    except (SyntaxError, ValueError):
        raise _OtherText("its file no longer parses") from None
    around = [top for top in tree.body if _first_line(top) <= code.co_firstlineno <= (top.end_lineno or 0)]
    found = [node for top in around for node in ast.walk(top) if defines(node, code)]
    if not found:
        raise _OtherText(_CHANGED)
    # Imports change the bytecode for method calls, and a notebook compiles each statement by itself.
    imports: list[ast.stmt] = [top for top in tree.body if isinstance(top, ast.Import | ast.ImportFrom)]
    if not trusted and not any(_compiles_to(part, code) for part in (imports + around, around, tree.body)):
        raise _OtherText(_CHANGED)
    innermost = found[-1]
    assert isinstance(innermost, ast.FunctionDef | ast.Lambda)
    first, last = _first_line(around[0]), around[-1].end_lineno
    own_text = "\n" * (first - 1) + "\n".join(text.split("\n")[first - 1 : last]) + "\n"
    return nested_source(innermost, code.co_filename, own_text)


def code_number(source: Source, owner: types.CodeType) -> int | None:
    """Which of the code objects inside `owner` an inner function has."""
    return next((n for n, code in enumerate(nested_code(owner)) if defines(source.node, code)), None)


def source_of(function: types.FunctionType, *, trusted: bool = False, text: str = "") -> Source:
    """`text` is that of a `Source` that was found for the same code before, perhaps in another process."""
    code = function.__code__
    key = (code, code.co_filename)
    if text and key not in _FOUND:
        _FOUND[key] = _find_in(text, code, trusted=True)
    if key not in _FOUND:
        if len(_FOUND) > 1024:
            _FOUND.clear()
        try:
            _FOUND[key] = _find(code, function.__globals__, trusted=trusted)
        except RecursionError:  # Python compiles deeper text than it does trees
            raise NoSource(limits.TOO_DEEP) from None
        except NoSource:
            linecache.checkcache(code.co_filename)  # a module that was reloaded
            _FOUND[key] = _find(code, function.__globals__, trusted=trusted)
    return _FOUND[key]


_FOUND: dict[tuple[types.CodeType, str], Source] = {}


def found_text(filename: str) -> str:
    """What has been found under a name that `linecache` does not know. Of two lines, the later wins."""
    texts = [source.text.split("\n") for (_, name), source in list(_FOUND.items()) if name == filename]
    rows = itertools.zip_longest(*texts[::-1], fillvalue="")
    return "\n".join(next(filter(None, row), "") for row in rows)


@functools.cache
def _library_folders() -> tuple[str, ...]:
    import numpy

    installed = os.path.dirname(os.path.dirname(numpy.__file__))
    return (*(os.path.join(installed, name, "") for name in ("numpy", "scipy", "pandas")), "<frozen")


def names_in(code: types.CodeType) -> set[str]:
    """The globals and attributes that it names, or that a function inside it does."""
    return {name for each in (code, *nested_code(code)) for name in each.co_names}


def outer_values(function: types.FunctionType) -> dict[str, Any]:
    """What the globals and the variables of enclosing functions that it names hold now."""
    code, scope = function.__code__, function.__globals__
    found = {name: scope[name] for name in names_in(code) if name in scope}
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        found.pop(name, None)
        with contextlib.suppress(ValueError):  # it has no value yet
            found[name] = cell.cell_contents
    return found


def is_users_helper(function: Any, caller: types.FunctionType) -> bool:
    """Whether it is worth compiling though nobody decorated it. Other people's packages are not."""
    if type(function) is not types.FunctionType or is_library_function(function):
        return False
    package, callers_package = ((each.__module__ or "").partition(".")[0] for each in (function, caller))
    return package == callers_package or (
        package != "fusile" and "-packages" not in function.__code__.co_filename
    )


def is_library_function(function: types.FunctionType) -> bool:
    """Whether it belongs to Python, NumPy, SciPy or pandas, whose insides are not worth looking into."""
    if function.__module__ == "random" and function.__globals__ is vars(random):
        return False  # its distributions are compiled as they are written
    if (function.__module__ or "").startswith("fusile.library."):
        return True
    filename = function.__code__.co_filename
    in_standard_library = filename.startswith(sysconfig.get_path("stdlib")) and "-packages" not in filename
    return in_standard_library or filename.startswith(_library_folders()) or is_model_operator(function)


def is_model_operator(function: types.FunctionType) -> bool:
    """ONNX's operators are written in NumPy, and inlined as the prelude is."""
    return (function.__module__ or "").startswith("fusile.frontends.onnx.")


def text_span(node: ast.expr | ast.stmt) -> tuple[int | None, ...]:
    """A node's place in the text, which identifies it both before and after statements are split."""
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset
