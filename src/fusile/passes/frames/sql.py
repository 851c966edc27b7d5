"""The `sql` stage: ties each view to its frame, and replaces DAPHNE's queries by relational operations.

frame.register "t", f                                  u = frame.filter f, a > 0
v = frame.sql "select t.b from t where t.a > 0"   ->   v = frame.project u, b
"""

from collections.abc import Iterator

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from fusile.analysis.structure import function_of, host_function
from fusile.dialects import array, frame, host
from fusile.dialects.walking import walk
from fusile.passes.frames.rewriting import call_before, insert_before, replace

_COMPUTED_QUERY = "frames.late.computed_query"  # which may read any view


def expand(module: ModuleOp) -> None:
    ops = list(walk(module))
    _resolve_views(module, ops)
    for op in ops:
        if isinstance(op, frame.SqlOp | frame.QueryOp):
            _expand_query(op)


def _expand_query(op: frame.SqlOp | frame.QueryOp) -> None:
    from fusile.library.frames.sql import planning, subset

    text, names, views = op.form.text, op.form.names, op.form.views
    schemas = tuple(schema for view in views if (schema := frame.schema_of(view)) is not None)
    is_daphnes = isinstance(op, frame.SqlOp)
    if len(schemas) < len(views) or (is_daphnes and not subset.views_read(text, names)):
        # A later trip of a loop may find other columns in a view.
        operands = [*views, *(op.form.parameters if isinstance(op, frame.QueryOp) else ())]
        expected = tuple(map(tuple, frame.schema_of(op.results[0]) or ()))
        late = call_before(
            op, "frames.late.query", operands, text=text, names=names, declared=is_daphnes, expected=expected
        )
        replace(op, _opened(op, late.results[0]))
    elif is_daphnes:
        relation = planning.plan_of(text, names, schemas)
        replace(op, frame.build(relation, views, lambda new: insert_before(op, new)))


def _opened(op: Operation, value: SSAValue) -> SSAValue:
    """An object as a frame, of the type of the operation's result."""
    return insert_before(op, frame.OpenOp.of(value, results=op.result_types)).results[0]


def _resolve_views(module: ModuleOp, ops: list[Operation]) -> None:
    """A view that may come from more than one registration is looked up as the program runs."""
    registrations = [op for op in ops if isinstance(op, frame.RegisterOp)]
    looked_up = set()
    for op in ops:
        if isinstance(op, frame.ViewOp):
            name, schema = op.form.name, frame.schema_of(op.results[0])
            possible = [each for each in registrations if each.form.name == name]
            if (found := _only_registration(op, possible)) is None:
                looked_up.add(name)
                found = call_before(op, "frames.views.find", (), name=name).results[0]
                if schema is not None and all(
                    frame.schema_of(each.form.source) == schema for each in possible
                ):
                    found = _opened(op, found)
            elif frame.schema_of(found) != schema:
                found = insert_before(op, frame.OpenOp.of(found, results=[host.OBJECT])).results[0]
            replace(op, found)
    if any(isinstance(op, host.CallOp) and op.form.routine == _COMPUTED_QUERY for op in ops):
        looked_up |= {op.form.name for op in registrations}
    for op in registrations:
        if op.form.name in looked_up:
            call_before(op, "frames.views.register", [op.form.source], results=(), name=op.form.name)
        replace(op)
    if looked_up:
        main = host_function(module)
        ends = [op for op in walk(main) if isinstance(op, host.ReturnOp)]
        for op in (next(iter(main.body.ops)), *ends):
            call_before(op, "frames.views.forget", (), results=())


def _only_registration(view: frame.ViewOp, registrations: list[frame.RegisterOp]) -> SSAValue | None:
    in_a_callee = any(function_of(each).sym_name.data != "main" for each in registrations)

    def may_register(op: Operation) -> bool:
        invokes = in_a_callee and any(isinstance(each, host.InvokeOp) for each in walk(op))
        return invokes or any(op.is_ancestor(each) for each in registrations)

    for op in _run_before(view):
        if isinstance(op, frame.RegisterOp) and op in registrations:
            return op.form.source
        if may_register(op):
            break
    return None


def _run_before(op: Operation) -> Iterator[Operation]:
    """The operations that may have run before this one, the latest first. An enclosing loop counts whole."""
    while not isinstance(op, func.FuncOp):
        while op.prev_op is not None:
            yield (op := op.prev_op)
        parent = op.parent_op()
        assert parent is not None
        if isinstance(op := parent, array.LoopOp):
            yield op
