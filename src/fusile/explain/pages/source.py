"""The source, with each line in the colours of the steps that compute it."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from fusile.explain.pages.findings import Findings, Listing
from fusile.explain.pages.legend import Legend, colour_of_words
from fusile.explain.pages.markup import tag
from fusile.runtime.profile import Step

_MOST_STRIPES, _MOST_BADGES, _MOST_NOTES = 4, 5, 7


def source_view(findings: Findings, legend: Legend) -> Iterator[Element]:
    for listing in findings.listings:
        rows = _rows(listing, findings, legend)
        yield tag("div.panel", tag("div.heading", listing.heading), tag("table.source", tag("tbody", rows)))


def _rows(listing: Listing, findings: Findings, legend: Legend) -> Iterator[Element]:
    previous = None
    for number, text in listing.lines.items():
        if previous not in (None, number - 1):
            yield tag("tr", tag("td.line", "\N{VERTICAL ELLIPSIS}"), tag("td", colspan=2))
        previous, line = number, (listing.filename, number)
        steps, notes = legend.steps_on(line), findings.notes.get(line, ())
        named = [(note, [step for step in steps if _is_about(note, step)]) for note in notes]
        named.sort(key=lambda each: steps.index(each[1][0]) if each[1] else len(steps))
        colours = [legend.colour(step) for _, found in named for step in found]
        colours += filter(None, map(colour_of_words, notes))
        colours = colours or [legend.colour(step) for step in steps if notes]
        words = [_note(*each, legend) for each in named]
        if len(words) > _MOST_NOTES + 1:
            rest = words[_MOST_NOTES:]
            words[_MOST_NOTES:] = [tag("details", tag("summary.note.quiet", f"{len(rest)} more"), rest)]
        cells = tag("td.line", str(number)), tag("td.code", tag("code", text)), tag("td.notes", words)
        yield tag("tr.coloured", cells, style=_stripes(colours)) if colours else tag("tr", cells)


def _is_about(note: str, step: Step) -> bool:
    if step.name.startswith("NumPy"):
        return note.startswith("NumPy")
    is_in_loop = note == "native code" and step.name.endswith("native loop") and not step.members
    return is_in_loop or note.startswith((step.name, *step.members))


def _stripes(colours: Sequence[str]) -> str:
    shown = list(dict.fromkeys(colours))[:_MOST_STRIPES]
    stops = (f"{each} 0 {100 * (place + 1) // len(shown)}%" for place, each in enumerate(shown))
    return f"--hue:{shown[0]};--stripes:linear-gradient({','.join(stops)})"


def _note(note: str, steps: Sequence[Step], legend: Legend) -> Element:
    words = note.partition(", shared with ")[0]  # the colours show that
    if words.startswith("  "):
        return tag("div.note.detail", words.strip())
    kind = "div.note" if steps or colour_of_words(note) else "div.note.quiet"
    more = "\N{HORIZONTAL ELLIPSIS} " * (len(steps) > _MOST_BADGES)
    return tag(kind, map(legend.badge, steps[:_MOST_BADGES]), more, words)
