"""The Hypothesis strategy for whole programs."""

import re
import warnings

import numpy as np
from hypothesis import strategies as st

from fuzzing.arguments import draw_other_extents, is_affordable
from fuzzing.choices import Choices
from fuzzing.drafts import Draft, Line
from fuzzing.programs import Program
from fuzzing.statements import statement

# In characters. Short programs find the most for their cost.
_LENGTHS = [1] * 3 + [25] * 8 + [50] * 5 + [80, 80, 120, 250]
_MOST_ATTEMPTS = 12


def _lines(draft):
    lines, length = [], draft.choices.pick(_LENGTHS) // (2 if draft.mixture == "sparse" else 1)
    for _ in range(_MOST_ATTEMPTS):
        known, line = len(draft.variables), statement(draft)
        # A block was drawn on the values of one trip, and a write that failed may have changed something.
        if line and draft.replay([*lines, line]):
            lines.append(line)
        else:
            del draft.variables[known:]
            draft.replay(lines)
        if lines and (len(Line.joined(lines).text) >= length or draft.choices.one_in(12)):
            break
    return lines


def _results(draft, text):
    """All that would otherwise be dead, and some of what is used."""

    def is_returned(name):
        assignments = len(re.findall(rf"\b{name}(, \w+)? [-+*/%&|^]*= ", text))
        is_read = len(re.findall(rf"\b{name}\b", text)) > 1
        return assignments > (name not in draft.texts) or (
            assignments and (not is_read or draft.choices.one_in(3))
        )

    return filter(is_returned, draft.variables)


@st.composite
def programs(draw):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        draft = Draft(Choices(draw))
        lines = _lines(draft)
    results = "".join(f"{name}, " for name in _results(draft, Line.joined(lines).text))
    other = draw_other_extents(draft.choices, draft.extents)
    is_usable = other != draft.extents and is_affordable(draft.texts.values(), other)
    body = Line.joined([*lines, Line.of(f"return ({results.strip()})")])
    return Program(draft.texts, [draft.extents] + [other] * is_usable, *body)
