"""Builds HTML and SVG as a tree, so that no text reaches a page unescaped; and words for quantities."""

import re
from collections.abc import Iterable
from typing import TypeAlias
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

Content: TypeAlias = "Element | str | Iterable[Content] | None"

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")  # a file's name may hold any of them


def tag(name: str, /, *content: Content, **attributes: str | float) -> Element:
    """`name` may end in classes, as in "td.number". An attribute's underscores stand for hyphens."""
    name, *classes = name.split(".")
    element = Element(name, {"class": " ".join(classes)} if classes else {})
    for key, value in attributes.items():
        element.set(key.replace("_", "-"), value if isinstance(value, str) else f"{round(value, 1):g}")
    _append(element, content)
    return element


def _append(parent: Element, content: Content) -> None:
    if isinstance(content, Element):
        parent.append(content)
    elif isinstance(content, str) and len(parent):
        parent[-1].tail = (parent[-1].tail or "") + content
    elif isinstance(content, str):
        parent.text = (parent.text or "") + content
    else:
        for each in content or ():
            _append(parent, each)


def html(element: Element) -> str:
    text = ElementTree.tostring(element, encoding="unicode", method="html")
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def table(kind: str, headings: Iterable[str], rows: Content) -> Element:
    """A heading that starts with a space is that of a column of numbers."""
    cells = (tag("th.number" if each.startswith(" ") else "th", each.strip()) for each in headings)
    return tag("div.scroll", tag(f"table.{kind}", tag("thead", tag("tr", cells)), tag("tbody", rows)))


def digits(number: float) -> str:
    """Three significant ones, and no exponent."""
    return (
        f"{number:,.0f}"
        if abs(number) >= 99.95
        else f"{number:.3g}"
        if abs(number) >= 0.001
        else "<0.001"
        if number
        else "0"
    )


def in_bytes(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if abs(count) < 999.5 or unit == "TB":
            break
        count /= 1000
    return f"{digits(count)} {unit}"


def in_seconds(seconds: float) -> str:
    for unit in ("s", "ms", "\N{MICRO SIGN}s", "ns"):
        if seconds >= 1 or unit == "ns":
            break
        seconds *= 1000
    return f"{digits(seconds)} {unit}"


def in_lines(lines: Iterable[tuple[str, int]], gap: int = 0) -> str:
    """Such as "lines 3-5, 9". A range may pass over `gap` lines at a time."""
    numbers, runs = sorted({number for _, number in lines}), list[list[int]]()
    for number in numbers:
        if runs and number - runs[-1][1] <= gap + 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    ranges = ", ".join(str(first) if first == last else f"{first}\N{EN DASH}{last}" for first, last in runs)
    return ranges and f"line{'s' * (len(numbers) > 1)} {ranges}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
