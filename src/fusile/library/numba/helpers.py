"""The globals that every generated function has."""

from fusile.library.numba import calls, fields, numbers

PREFIX = "_numba_"  # of the names that generated code adds
_OF_NUMBERS = (
    "operate update compare unary extreme cast real applied whole stored unified boxed as_numpys independent"
)
# Each with its module, and its name there.
HELPERS = {PREFIX + name: (numbers.__name__, name) for name in _OF_NUMBERS.split()}
HELPERS |= {PREFIX + name: (calls.__name__, name) for name in ("call", "literally")}
HELPERS |= {PREFIX + name: (fields.__name__, name) for name in ("field", "set_field")}
