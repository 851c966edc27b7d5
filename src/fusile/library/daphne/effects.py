"""The clock, and `stop`."""

import time
from collections.abc import Sequence
from typing import Any, NoReturn

from fusile.errors import ScriptError
from fusile.library.daphne import strings


def now() -> int:
    return time.time_ns()


def stop(*fields: Any, template: Sequence[str | None]) -> NoReturn:
    raise ScriptError(f"system stopped: {strings.joined(*fields, template=template)}")
