"""Puts a page together. It has no script and no id, and its styles reach nothing outside its own element."""

import functools
import importlib.resources
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from fusile.explain.pages.findings import Findings, Measured
from fusile.explain.pages.graph import graph_view
from fusile.explain.pages.legend import Legend
from fusile.explain.pages.markup import Content, counted, digits, html, in_bytes, in_seconds, table, tag
from fusile.explain.pages.source import source_view
from fusile.explain.pages.study import Study, Traffic

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_DOCUMENT_STYLE = (
    "html{color-scheme:light dark}body{max-width:1120px;margin:28px auto;padding:0 20px}"
    "@media(prefers-color-scheme:dark){body{background:#14171c;color:#e3e6ea}}"
)
_MOST_OPEN_NODES = 40
_METHOD = (
    "Counted, not measured: each step reads every element that it needs once, and writes every result "
    "once. Unfused, each operation is a step, as in NumPy. Fused, each kernel is one, and its tile-sized "
    "scratch is free. Caches are ignored, both sides of a branch count, and a step in a compiled loop "
    "counts for each trip. Packing a product's operand is a step too, so a saving can be negative."
)
_ROUGH = (
    " \N{ALMOST EQUAL TO} marks a program in which the data decides a size, which is guessed, or the trips "
    "of a loop, which then counts once."
)


@functools.cache
def _style() -> str:
    return importlib.resources.files("fusile.explain.pages").joinpath("style.css").read_text(encoding="utf-8")


def fragment(findings: Findings, most_lines: int) -> str:
    """The page as one element for a notebook, with at most so many lines of each stage."""
    return html(_report(findings, most_lines))


def document(findings: Findings) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{findings.name} \N{MIDDLE DOT} Fusile"),
        tag("style", _DOCUMENT_STYLE),
    )
    return f"<!DOCTYPE html>\n{html(tag('html', head, tag('body', _report(findings, None)), lang='en'))}\n"


def _report(findings: Findings, most_lines: int | None) -> Element:
    studies, measured = findings.studies(), findings.measured
    drawn = {node.step: node.bytes for study in studies if study.flow for node in study.flow.nodes}
    timed = measured.tallies if isinstance(measured, Measured) else {}
    legend = Legend(drawn | {step: tally.bytes for step, tally in timed.items() if step not in drawn})
    sections = {
        "Source": [*source_view(findings, legend)],
        "Time": [*_times(measured, legend)] if findings.notes or isinstance(measured, Measured) else [],
        "Pipelines": [*_graphs(studies, legend)],
        "Bytes saved by fusion": [*_savings(studies)],
        "IR at each stage": [_of_program(each, studies, _stages(each, most_lines)) for each in studies],
    }
    return tag(
        "div.fusile-report.mathjax_ignore.tex2jax_ignore",
        tag("style", _style()),
        tag("div.title", tag("code", findings.name), tag("span", findings.verdict)),
        (tag("p", remark) for remark in findings.remarks),
        tag("div.figures", _figures(studies, measured)),
        (
            tag("details.section", tag("summary", name), body, open="")
            for name, body in sections.items()
            if body
        ),
    )


def _traffic(studies: Sequence[Study]) -> list[tuple[str, Traffic, Traffic]]:
    return [(each.title, each.unfused, each.fused) for each in studies if each.unfused and each.fused]


def _saved(before: int, after: int, *, is_rough: bool) -> str:
    return "\N{ALMOST EQUAL TO} " * is_rough + in_bytes(before - after)


def _figures(studies: Sequence[Study], measured: Measured | str) -> Iterator[Element]:
    def figure(value: str, words: str) -> Element:
        return tag("div", tag("b", value), " ", tag("span", words))

    if rows := _traffic(studies):
        unfused, fused = (Traffic(*map(sum, zip(*side))) for side in list(zip(*rows))[1:])  # type: ignore[arg-type]
        yield figure(
            f"{unfused.steps:,} \N{RIGHTWARDS ARROW} {fused.steps:,}", "steps, before and after fusion"
        )
        saved = _saved(unfused.bytes, fused.bytes, is_rough=bool(unfused.is_rough))
        yield figure(saved, f"saved, of {in_bytes(unfused.bytes)} moved without fusion")
    if isinstance(measured, Measured):
        seconds = sum(tally.seconds for tally in measured.tallies.values())
        calls = "" if measured.calls is None else f", over {counted(measured.calls, 'call')}"
        yield figure(in_seconds(seconds), f"in timed steps{calls}")


def _times(measured: Measured | str, legend: Legend) -> Iterator[Element]:
    if isinstance(measured, str):
        yield tag("p.method", measured)
    else:
        from fusile.explain.pages.roofline import time_view

        yield from time_view(measured, legend)


def _of_program(
    study: Study, studies: Sequence[Study], content: Content, *, is_open: bool = False
) -> Element:
    if len(studies) == 1:
        return tag("div", content)
    return tag("details.program", tag("summary", study.title), content, **({"open": ""} if is_open else {}))


def _graphs(studies: Sequence[Study], legend: Legend) -> Iterator[Element]:
    drawn = 0
    for study in studies:
        if study.flow and study.flow.nodes:
            graph = tag("div.panel.drawing", graph_view(study.flow, legend))
            yield _of_program(study, studies, graph, is_open=drawn < _MOST_OPEN_NODES)
            drawn += len(study.flow.nodes)


def _savings(studies: Sequence[Study]) -> Iterator[Element]:
    if not (programs := _traffic(studies)):
        return
    most = max(1, *(side.bytes for _, *sides in programs for side in sides))
    rows = (
        tag(
            "tr",
            tag("td", title),
            tag("td.bars", _bar("unfused", before, most), _bar("fused", after, most)),
            tag("td.number", _saved(before.bytes, after.bytes, is_rough=before.is_rough)),
            tag(
                "td.number",
                f"{digits(before.bytes / after.bytes)}\N{MULTIPLICATION SIGN}" if after.bytes else "",
            ),
        )
        for title, before, after in programs
    )
    yield table("savings", ["Program", "Bytes moved in one run", " Saved", " Ratio"], rows)
    yield tag("p.method", _METHOD, _ROUGH * any(before.is_rough for _, before, _ in programs))


def _bar(kind: str, traffic: Traffic, most: int) -> Element:
    bar = tag(f"span.bar.{kind}", style=f"width:{55 * traffic.bytes / most:.1f}%")
    return tag("div", bar, f"{in_bytes(traffic.bytes)} {kind}, in {counted(traffic.steps, 'step')}")


def _stages(study: Study, most_lines: int | None) -> Iterator[Element]:
    """The IR after each stage. A stage that changes nothing shares the text of the one before it."""
    groups: list[tuple[list[str], str]] = []
    for name, text in study.stages.items():
        if groups and groups[-1][1] == text:
            groups[-1][0].append(name)
        else:
            groups.append(([name], text))
    for (name, *unchanged), text in groups:
        lines = text.splitlines()
        words = counted(len(lines), "line") + (f"; unchanged by {', '.join(unchanged)}" if unchanged else "")
        shown = lines[:most_lines]
        if len(shown) < len(lines):
            shown.append(
                f"\N{HORIZONTAL ELLIPSIS} and {len(lines) - len(shown):,} more lines, in the saved page"
            )
        yield tag(
            "details.stage",
            tag("summary", tag("code", name), " ", tag("span", words)),
            tag("pre", "\n".join(shown)),
        )
    if study.failure:
        yield tag("p.failure", study.failure)
