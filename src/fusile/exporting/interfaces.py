"""Writes the C header and the Python package."""

from collections.abc import Sequence
from pathlib import Path

from fusile.exporting import binding
from fusile.exporting.attempts import array_guards
from fusile.exporting.entries import accepted_kinds
from fusile.exporting.programs import Entry
from fusile.version import __version__

_ORIGIN = f"Exported by Fusile {__version__}."
_HEADER = """\
/* {origin} Link with -l{name} -lm -pthread.
 *
 * Each function returns a fusile_status, and any number of threads may call at once.
 * On success, give every result to {name}_free. After a failure there is nothing to free. */

#ifndef FUSILE_LIBRARY_{name}
#define FUSILE_LIBRARY_{name}

#include <stdint.h>
#include <string.h>

{values}
#ifdef __cplusplus
extern "C" {{
#endif

/* Lets go of a result's memory, and zeroes the value. It is safe on any result, and a second time. */
void {name}_free(fusile_value *result);

/* The message of this thread's last failure. */
const char *{name}_error(void);

/* The level of CPU whose code runs, or null if this CPU can run none. */
const char *{name}_cpu(void);

/* Tells this export from any other. It is "{build}". */
const char *{name}_build(void);

{functions}
#ifdef __cplusplus
}}
#endif

#endif
"""
_PACKAGE = '''\
"""{origin} It needs only NumPy."""

from ._binding import Library as _Library
from ._binding import named as _named

__all__ = {names}

_library = _Library(__path__[0], "{name}", "{build}")
'''
_FUNCTION = '''
_call_{name} = _library.function("{name}")


def {name}({declared}):
    """{notes}"""
    values = _call_{name}({parameters})
    return {expression}

'''


def _notes(entry: Entry) -> str:
    guards = (array_guards(each) for example in entry.examples for each in example.programs)
    written = sorted({n for each in guards for n, guard in each.items() if guard.written})
    names, outputs = entry.subject.parameters, entry.subject.outputs
    notes = [f"Takes {accepted_kinds(entry)}.", *(f"Writes to {names[n]}." for n in written)]
    return " ".join(notes + [f"Its outputs are {', '.join(outputs)}."] * bool(outputs))


def _declaration(library: str, entry: Entry) -> str:
    """An entry's prototype. Parameters are named in comments, as a name may be a keyword or macro in C."""
    notes = f"{_notes(entry)} Gives {entry.expression}.".replace("*/", "* /").replace("/*", "/ *")
    parameters = [
        *(f"const fusile_value * /* {each} */" for each in entry.subject.parameters),
        f"fusile_value values[{max(entry.result_count, 1)}]",
    ]
    return f"/* {notes} */\nint {library}_{entry.subject.name}({', '.join(parameters)});\n"


def header(name: str, entries: Sequence[Entry], build: str) -> str:
    values = Path(__file__).with_name("values.h").read_text(encoding="utf-8")
    functions = "\n".join(_declaration(name, each) for each in entries)
    return _HEADER.format(origin=_ORIGIN, name=name, values=values, build=build, functions=functions)


def package(name: str, entries: Sequence[Entry], build: str) -> dict[str, str]:
    """The text of each of the package's Python files, by name."""
    text = _PACKAGE.format(
        origin=_ORIGIN, name=name, build=build, names=[each.subject.name for each in entries]
    )
    for entry in entries:
        subject = entry.subject
        defaults = {name: f"={value}" for name, value in subject.defaults.items()}
        text += _FUNCTION.format(
            name=subject.name,
            parameters=", ".join(subject.parameters),
            notes=_notes(entry),
            declared=", ".join(each + defaults.get(each, "") for each in subject.parameters),
            expression=entry.expression,
        )
    return {
        "__init__.py": text.rstrip() + "\n",
        "_binding.py": Path(binding.__file__).read_text(encoding="utf-8"),
    }
