"""Operations whose operands sit inside a structured *form*: records, tuples and polynomials.

An index such as `a[i + 1, n - 2]` is then part of the operation that uses it, where analyses can
compare it, instead of a trail of arithmetic operations that each cost xDSL tens of microseconds.
"""

from __future__ import annotations

import abc
import ast
import io
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    Self,
    TypeGuard,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np
from xdsl.ir import Attribute, Block, Data, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    prop_def,
    var_operand_def,
    var_region_def,
    var_result_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from fusile.dialects.poly import ZERO, Atom, Axis, Poly, axis
from fusile.operations import DType

F = TypeVar("F", bound=tuple[Any, ...])
T = TypeVar("T")

_RECORDS: dict[str, Any] = {}
_ESCAPES = {code: f"\\{code:02X}" for code in range(32)} | {ord(c): "\\" + c for c in '"\\'}


def record(kind: type[F]) -> type[F]:
    """Let a NamedTuple be nested in forms."""
    _RECORDS[kind.__name__.lower()] = kind
    return kind


class Literal:
    """A constant of a NumPy type. Equal means the same bits, so 0.0 is not -0.0."""

    __slots__ = ("_key", "dtype", "value")

    def __init__(self, value: np.generic) -> None:
        self.value: Any = value
        self.dtype: DType = value.dtype
        self._key = (value.dtype, value.tobytes())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literal) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return f'{self.dtype}("{self.value.item()!r}")'


def is_value(thing: object) -> TypeGuard[SSAValue]:
    """Quicker than `isinstance`, which runs Python code for each of xDSL's classes."""
    return SSAValue in type(thing).__mro__


def values_in(form: Any, found: dict[SSAValue, None]) -> dict[SSAValue, None]:
    for part in form if isinstance(form, tuple) else (form,):
        if type(part) is Poly:
            for monomial in part.terms:
                for atom in monomial:
                    if not isinstance(atom, Axis):
                        found[atom] = None
        elif isinstance(part, tuple):
            values_in(part, found)
        elif is_value(part):
            found[part] = None
    return found


def rewritten(form: T, leaf: Callable[[Any], Any]) -> T:
    """The form with `leaf` applied to everything but its tuples and records."""
    if not isinstance(form, tuple):
        return leaf(form)  # type: ignore[no-any-return]
    parts = [rewritten(part, leaf) for part in form]
    return tuple(parts) if type(form) is tuple else type(form)(*parts)  # type: ignore[return-value]


def renamed(form: T, names: Mapping[SSAValue, SSAValue]) -> T:
    atoms: dict[Atom, Poly] = {old: Poly.of(new) for old, new in names.items()}

    def leaf(part: Any) -> Any:
        if isinstance(part, Poly):
            return part.substitute(atoms)
        return names.get(part, part) if isinstance(part, SSAValue) else part

    return rewritten(form, leaf)


def form_text(form: Any, name_of: Callable[[SSAValue], str]) -> str:
    if isinstance(form, tuple):
        parts = ", ".join(form_text(part, name_of) for part in form)
        return f"[{parts}]" if type(form) is tuple else f"{type(form).__name__.lower()}({parts})"
    if isinstance(form, Poly):
        return f"<{form.text(name_of)}>"
    if isinstance(form, str):
        return '"' + form.translate(_ESCAPES) + '"'
    return name_of(form) if isinstance(form, SSAValue) else repr(form)


def parse_optional_value(parser: Parser) -> SSAValue | None:
    """An operand that is written without its type, and so must be defined already."""
    if (operand := parser.parse_optional_unresolved_operand()) is None:
        return None
    defined = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(defined):
        parser.raise_error("this value is not defined before it is used", operand.span)
    return defined[operand.index]


def parse_value(parser: Parser) -> SSAValue:
    return parser.expect(lambda: parse_optional_value(parser), "expected a value")


def parse_optional_text(parser: AttrParser) -> str | None:
    """xDSL takes a string that has both escapes and letters beyond ASCII for bytes."""
    data = parser.parse_optional_bytes_literal()
    return parser.parse_optional_str_literal() if data is None else data.decode(errors="surrogateescape")


def _parse_poly(parser: Parser) -> Poly:
    total = ZERO
    while not parser.parse_optional_punctuation(">"):
        parser.parse_optional_punctuation("+")
        term = Poly.of(-1 if parser.parse_optional_punctuation("-") else 1)
        while True:
            if (value := parse_optional_value(parser)) is not None:
                term *= Poly.of(value)
            elif (name := parser.parse_optional_identifier()) is not None:
                if not (name[0] == "d" and name[1:].isdecimal()):
                    parser.raise_error(f"`{name}` is not an axis such as d0")
                term *= axis(int(name[1:]))
            else:
                term *= parser.parse_integer()
            if not parser.parse_optional_punctuation("*"):
                break
        total += term
    return total


def _parse_form(parser: Parser) -> Any:
    def parse_part() -> Any:
        return _parse_form(parser)

    if parser.parse_optional_punctuation("<"):
        return _parse_poly(parser)
    if (items := parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, parse_part)) is not None:
        return tuple(items)
    for parse in (
        lambda: parse_optional_value(parser),
        lambda: parse_optional_text(parser),
        parser.parse_optional_number,
    ):
        if (found := parse()) is not None:
            return found
    name = parser.expect(parser.parse_optional_identifier, "expected a value, a number, a list or a record")
    if name in ("None", "True", "False"):
        return ast.literal_eval(name)
    parts = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_part)
    try:
        if name in _RECORDS:
            return _RECORDS[name](*parts)
        (text,) = parts
        return Literal(np.bool_(ast.literal_eval(text)) if name == "bool" else np.dtype(name).type(text))
    except (TypeError, ValueError, OverflowError, SyntaxError):
        parser.raise_error(f"`{name}(...)` is not a valid record or constant")


def _is_a(form: Any, kind: Any) -> bool:
    """Whether a parsed form fits the annotation of a record's field."""
    origin, parts = get_origin(kind), get_args(kind)
    if kind is Any:
        return True
    if origin in (Union, types.UnionType):
        return any(_is_a(form, part) for part in parts)
    if origin is tuple:
        return type(form) is tuple and all(_is_a(item, parts[0]) for item in form)
    if isinstance(form, tuple) and type(form) is kind:
        return all(map(_is_a, form, get_type_hints(kind).values()))
    return isinstance(form, origin or kind)


@dataclass(frozen=True, eq=False)
class Template:
    """A form in which each of `values` stands for the operand at its position."""

    form: Any
    values: tuple[SSAValue, ...]

    def text(self) -> str:
        return form_text(self.form, lambda value: f"${self.values.index(value)}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Template) and self.text() == other.text()

    def __hash__(self) -> int:
        return hash(self.text())


@irdl_attr_definition
class FormAttr(Data[Template]):
    name = "array.form"

    def __post_init__(self) -> None:
        """There is nothing to verify."""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Template:
        parser.raise_error("array operations are read in their custom syntax only")

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string_literal(self.data.text())


if TYPE_CHECKING:

    class _WithForm(Generic[F]):
        FORM: ClassVar[Any]

else:

    class _WithForm:
        """xDSL would take the argument of a real generic class for an attribute constraint."""

        def __class_getitem__(cls, form):
            if isinstance(form, TypeVar):
                return cls
            return type(cls.__name__, (cls,), {"FORM": form, "__annotations__": {"FORM": ClassVar[Any]}})


class _Concrete(abc.ABCMeta):
    """No class is ever registered with these, and an ABC's `isinstance` takes several times as long."""

    __instancecheck__ = type.__instancecheck__


class FormOp(IRDLOperation, _WithForm[F], metaclass=_Concrete):
    """Reads `name field = value, ... -> (types) {region}`. A last field may be left at its default."""

    inputs = var_operand_def()
    outputs = var_result_def()
    template = prop_def(FormAttr)
    bodies = var_region_def("single_block")

    __hash__ = object.__hash__  # as xDSL's, but not in Python

    def __post_init__(self) -> None:
        """There are no defaults to fill in."""

    @classmethod
    def of(cls, *fields: Any, results: Sequence[Attribute] = (), body: Block | None = None) -> Self:
        form, regions = cls.FORM(*fields), () if body is None else [Region(body)]
        op = cls.create(operands=tuple(values_in(form, {})), result_types=results, regions=regions)
        op.properties["template"] = FormAttr(Template(form, op._operands))
        return op

    @property
    def form(self) -> F:
        template: Template = self.properties["template"].data  # type: ignore[attr-defined]
        operands = self._operands
        if operands is not template.values and operands != template.values:  # xDSL replaced an operand
            self.form = renamed(template.form, dict(zip(template.values, operands)))
            return self.form
        return template.form  # type: ignore[no-any-return]

    @form.setter
    def form(self, form: F) -> None:
        self.operands = list(values_in(form, {}))
        self.properties["template"] = FormAttr(Template(form, self._operands))

    @property
    def body(self) -> Block:
        return self.regions[0].block

    def print(self, printer: Printer) -> None:
        defaults = self.FORM._field_defaults
        fields = [
            (key, part)
            for key, part in zip(self.FORM._fields, self.form)
            if key not in defaults or part != defaults[key]
        ]
        stream, printer.stream = printer.stream, io.StringIO()  # xDSL names a value only while printing it
        text = ", ".join(
            f"{key} = {form_text(part, lambda v: '%' + printer.print_ssa_value(v))}" for key, part in fields
        )
        printer.stream = stream
        printer.print_string(" " + text)
        if self.results:
            printer.print_string(" -> ")
            with printer.in_parens():
                printer.print_list(self.result_types, printer.print_attribute)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        for region in self.regions:
            printer.print_string(" ")
            printer.print_region(region)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        fields = []
        for key in cls.FORM._fields:
            if not parser.parse_optional_punctuation(",") and key in cls.FORM._field_defaults:
                break
            parser.parse_keyword(key)
            parser.parse_punctuation("=")
            start = parser.pos
            fields.append(_parse_form(parser))
            if not _is_a(fields[-1], get_type_hints(cls.FORM)[key]):
                parser.raise_error(f"this is not the kind of value that `{key}` takes", start)
        arrow = parser.parse_optional_punctuation("->")
        op = cls.of(
            *fields,
            results=parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
            if arrow
            else (),
        )
        if attributes := parser.parse_optional_attr_dict_with_keyword():
            op.attributes.update(attributes.data)
        if region := parser.parse_optional_region():
            op.add_region(region)
        return op
