"""Draws a flow as SVG: one step to a row, in the order in which they run, so that any length stays legible.

Inputs stand to the left of their readers, and results to the right. An edge that passes other rows takes a
lane of its own.
"""

import textwrap
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

from fusile.explain.pages.flow import Flow, Loop, Node
from fusile.explain.pages.legend import Legend
from fusile.explain.pages.markup import in_bytes, in_lines, tag

_CHARACTER, _PILL, _LANE, _INSET = 6.7, 22, 12, 9  # in pixels
_BOX_WIDTH, _BOX_HEIGHT, _GAP, _LOOP_HEADING = 370, 46, 26, 20
_MOST_NODES, _MOST_PILLS, _MOST_LANES = 300, 4, 24
_ARROWS = {"down": "l-3.5-7h7z", "left": "l7-3.5v7z", "right": "l-7-3.5v7z"}


def _clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "\N{HORIZONTAL ELLIPSIS}"


def _pills(labels: Iterable[str]) -> list[str]:
    found = [_clipped(label, 34) for label in labels]
    return (
        found
        if len(found) <= _MOST_PILLS
        else [*found[: _MOST_PILLS - 1], f"{len(found) - _MOST_PILLS + 1} more"]
    )


def _pill_width(label: str) -> float:
    return len(label) * _CHARACTER + 16


def graph_view(flow: Flow, legend: Legend) -> Iterator[Element]:
    nodes = flow.nodes[:_MOST_NODES]
    edges = {pair: labels for pair, labels in flow.edges.items() if max(pair) < len(nodes)}
    loops = [
        each._replace(last=min(each.last, len(nodes) - 1)) for each in flow.loops if each.first < len(nodes)
    ]
    yield tag("div.scroll", _Drawing(Flow(nodes, edges, loops), legend).svg())
    if len(nodes) < len(flow.nodes):
        yield tag("p.method", f"These are the first {len(nodes)} of {len(flow.nodes):,} steps.")


class _Drawing:
    def __init__(self, flow: Flow, legend: Legend) -> None:
        self.flow, self.legend = flow, legend
        self.margin = _INSET * max((loop.depth + 1 for loop in flow.loops), default=0)
        inputs = [_pill_width(label) + 24 for node in flow.nodes for label in _pills(node.inputs)]
        self.left = max(inputs, default=0) + self.margin + 2
        self.right = self.left + _BOX_WIDTH
        self.lanes = self._lanes()
        self.results = self.right + self.margin + _LANE * (max(self.lanes.values(), default=-1) + 1) + 26
        self.middles: list[float] = []
        self.height = 2.0
        for number, node in enumerate(flow.nodes):
            self.height += sum(_LOOP_HEADING for loop in flow.loops if loop.first == number)
            row = max(_BOX_HEIGHT, *(_PILL * len(_pills(each)) for each in (node.inputs, node.outputs)))
            self.middles.append(self.height + row / 2)
            self.height += row + _GAP + sum(_INSET for loop in flow.loops if loop.last == number)

    def _lanes(self) -> dict[tuple[int, bool], int]:
        """A lane for each node's forward edges, and one for its backward ones. The shortest lie innermost."""
        spans: dict[tuple[int, bool], tuple[int, int]] = {}
        for source, target in self.flow.edges:
            if target != source + 1:
                low, high = spans.get(key := (source, target > source), (source, source))
                spans[key] = min(low, target), max(high, target)
        taken: list[list[tuple[int, int]]] = [[] for _ in range(_MOST_LANES)]
        lanes = {}
        for key, (low, high) in sorted(spans.items(), key=lambda item: item[1][1] - item[1][0]):
            free = (n for n, others in enumerate(taken) if all(high < a or b < low for a, b in others))
            lanes[key] = next(free, _MOST_LANES - 1)
            taken[lanes[key]].append((low, high))
        return lanes

    def svg(self) -> Element:
        outputs = [_pill_width(label) for node in self.flow.nodes for label in _pills(node.outputs)]
        width, height = self.results + max(outputs, default=0) + 2, self.height - _GAP + 2
        return tag(
            "svg.graph",
            map(self._loop, self.flow.loops),
            (self._edge(*pair, ", ".join(labels)) for pair, labels in self.flow.edges.items()),
            map(self._node, self.flow.nodes, self.middles),
            viewBox=f"0 0 {width:.0f} {height:.0f}",
            width=width,
            role="img",
            aria_label="The steps of the program, and the arrays that pass between them",
        )

    def _loop(self, loop: Loop) -> Element:
        inner = [each for each in self.flow.loops if each.depth >= loop.depth]
        top = self.middles[loop.first] - _BOX_HEIGHT / 2
        top -= _LOOP_HEADING * sum(each.first == loop.first for each in inner)
        bottom = (
            self.middles[loop.last] + _BOX_HEIGHT / 2 + _INSET * sum(each.last == loop.last for each in inner)
        )
        margin = self.margin - _INSET * loop.depth
        return tag(
            "g.loop",
            tag(
                "rect", x=self.left - margin, y=top, width=_BOX_WIDTH + 2 * margin, height=bottom - top, rx=9
            ),
            tag("text", loop.label, x=self.right, y=top + 14, text_anchor="end"),
        )

    def _edge(self, source: int, target: int, label: str) -> Element:
        start, end = self.middles[source], self.middles[target]
        style = f"--hue:{self.legend.colour(self.flow.nodes[source].step)}"
        if target == source + 1:
            x, top = self.left + 20, start + _BOX_HEIGHT / 2
            words = tag("text", _clipped(label, 48), x=x + 10, y=top + 17 + self._below(source))
            return tag("g.edge", _arrow(f"M{x} {top}", x, end - _BOX_HEIGHT / 2, "down"), words, style=style)
        is_forward = target > source
        x = self.right + self.margin + _LANE * (self.lanes[source, is_forward] + 1) + 6
        start, end, turn = (
            start + (15 if is_forward else 8),
            end - (15 if is_forward else 8),
            6 if is_forward else -6,
        )
        path = f"M{self.right} {start}H{x - 6}q6 0 6 {turn}V{end - turn}q0 {turn} -6 {turn}"
        title = tag("title", label if is_forward else f"{label}, in the next trip")
        return tag(
            "g.edge" if is_forward else "g.edge.back",
            title,
            _arrow(path, self.right, end, "left"),
            style=style,
        )

    def _below(self, number: int) -> int:
        return sum(_INSET for loop in self.flow.loops if loop.last == number)

    def _node(self, node: Node, middle: float) -> Element:
        step, top = node.step, middle - _BOX_HEIGHT / 2
        where = in_lines(step.lines)
        facts = [_clipped(where, 22), "on the device" * step.on_device, "parallel" * bool(step.members)]
        facts.append(f"moves {in_bytes(node.bytes)}" if node.bytes else "")
        return tag(
            "g.node",
            tag("title", textwrap.fill(f"{step.title}, {where}")),
            tag("rect.box", x=self.left, y=top, width=_BOX_WIDTH, height=_BOX_HEIGHT, rx=7),
            badge(self.legend.number(step), self.left + 20, middle),
            tag("text.name", _clipped(step.title, 44), x=self.left + 40, y=top + 20),
            tag("text", " \N{MIDDLE DOT} ".join(filter(None, facts)), x=self.left + 40, y=top + 36),
            self._ends(_pills(node.inputs), middle, is_input=True),
            self._ends(_pills(node.outputs), middle, is_input=False),
            style=f"--hue:{self.legend.colour(step)}",
        )

    def _ends(self, labels: list[str], middle: float, *, is_input: bool) -> Iterator[Element]:
        for place, label in enumerate(labels):
            offset, width = (place - (len(labels) - 1) / 2) * _PILL, _pill_width(label)
            x, y = self.left - self.margin - 24 - width if is_input else self.results, middle + offset
            arrow = (
                _arrow(f"M{x + width} {y}", self.left, middle + offset / 2, "right")
                if is_input
                else _arrow(f"M{self.right} {middle}H{x - 18}", x, y, "right")
            )
            pill = tag("rect", x=x, y=y - 9.5, width=width, height=19, rx=9.5)
            yield tag(
                "g.end", arrow, pill, tag("text", label, x=x + width / 2, y=y + 4, text_anchor="middle")
            )


def _arrow(path: str, x: float, y: float, direction: str) -> list[Element]:
    """A path with its head drawn by hand: a marker needs an id, which two reports on a page would share."""
    return [
        tag("path.shaft", d=f"{path}L{x} {y}", fill="none"),
        tag("path.head", d=f"M{x} {y}{_ARROWS[direction]}"),
    ]


def badge(number: str, x: float, y: float, radius: float = 11) -> Element:
    return tag(
        "g.mark", tag("circle", cx=x, cy=y, r=radius), tag("text", number, x=x, y=y + 4, text_anchor="middle")
    )
