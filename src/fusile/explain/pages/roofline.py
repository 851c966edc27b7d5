"""Each step's time, as a table and as a point under this machine's roofs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from xml.etree.ElementTree import Element

from fusile.explain.pages.findings import Measured
from fusile.explain.pages.graph import badge
from fusile.explain.pages.legend import Legend
from fusile.explain.pages.markup import counted, digits, in_lines, in_seconds, table, tag
from fusile.explain.pages.peaks import Peaks, peaks_of
from fusile.lowlevel.machines import current_machine, runs_here
from fusile.runtime.profile import Step, Tally
from fusile.runtime.system import usable_cpus
from fusile.runtime.threads import default_threads

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 860, 400, 58, 14, 12, 44
_MOST_POINTS, _MOST_OPEN_ROWS = 40, 25
_HEADINGS = "Step", "Lines", " Time", "Share", " Runs", " Each", " GB/s", " GFLOP/s"
_METHOD = (
    "Bytes are counted as for fusion, at the sizes of each run. Operations are those on numbers of any type: "
    "a product has two for each term, and a function such as exp counts as the instructions that compute it. "
    f"The plot has the {_MOST_POINTS} slowest steps of known arithmetic, so no copy and no library call. "
    "A circle's area grows with its time. "
)
_ON_A_DEVICE = (
    "Only a CPU's roofs are measured. On a device, a kernel's first run builds it, and counts only until "
    "there is a second."
)


def time_view(measured: Measured, legend: Legend) -> Iterator[Element]:
    tallies = measured.tallies
    total = max(1, sum(tally.nanoseconds for tally in tallies.values()))
    plottable = [step for step, tally in tallies.items() if min(tally) > 0][:_MOST_POINTS]
    if plottable:
        threads, machine = min(measured.threads or default_threads(), usable_cpus()), current_machine()
        on_host = not any(step.on_device for step in plottable)
        peaks = peaks_of(machine, threads) if on_host and machine and runs_here(machine) else None
        yield tag("div.panel.scroll", _Plot({step: tallies[step] for step in plottable}, peaks).svg(legend))
        roofs = (
            f"The roofs were measured on this CPU with {counted(threads, 'thread')}, when the page was made."
        )
        yield tag("p.method", _METHOD, roofs if peaks else _ON_A_DEVICE)
    rows = [_row(step, tally, total, legend) for step, tally in tallies.items()]
    yield table("times", _HEADINGS, rows[:_MOST_OPEN_ROWS])
    if rest := rows[_MOST_OPEN_ROWS:]:
        yield tag(
            "details", tag("summary", counted(len(rest), "shorter step")), table("times", _HEADINGS, rest)
        )


def _row(step: Step, tally: Tally, total: int, legend: Legend) -> Element:
    share = tally.nanoseconds / total
    rates = (
        digits(each / max(1, tally.nanoseconds)) if each > 0 else ""
        for each in (tally.bytes, tally.operations)
    )
    return tag(
        "tr",
        tag("td", legend.badge(step), tag("code", step.title)),
        tag("td", in_lines(step.lines).partition(" ")[2]),
        tag("td.number", in_seconds(tally.seconds)),
        tag(
            "td.share",
            tag("span.bar", style=f"--hue:{legend.colour(step)};width:{share * 5:.2f}em"),
            f"{share:.0%}",
        ),
        (
            tag("td.number", each)
            for each in (f"{tally.runs:,}", in_seconds(tally.seconds / tally.runs), *rates)
        ),
    )


class _Axis:
    """Logarithmic, over whole decades."""

    def __init__(self, values: Sequence[float], start: float, end: float) -> None:
        low, high = math.floor(math.log10(min(values) / 1.5)), math.ceil(math.log10(max(values) * 1.5))
        self.ticks = [10.0**power for power in range(low, high + 1)]
        self._low, self._start, self._scale = low, start, (end - start) / (high - low)

    def __call__(self, value: float) -> float:
        return round(self._start + (math.log10(value) - self._low) * self._scale, 1)


class _Plot:
    """Rates are in billions for each second, so counts are simply divided by nanoseconds."""

    def __init__(self, tallies: Mapping[Step, Tally], peaks: Peaks | None) -> None:
        self.tallies, self.peaks = tallies, peaks and Peaks(*(each / 1e9 for each in peaks))
        intensities = [tally.operations / tally.bytes for tally in tallies.values()]
        rates = [tally.operations / tally.nanoseconds for tally in tallies.values()]
        if self.peaks:
            intensities += 0.16, 4 * self.peaks.float32 / self.peaks.memory
            rates += self.peaks.float32, self.peaks.memory * 0.16
        self.x, self.y = _Axis(intensities, _LEFT, _WIDTH - _RIGHT), _Axis(rates, _HEIGHT - _BOTTOM, _TOP)

    def svg(self, legend: Legend) -> Element:
        return tag(
            "svg.roofline",
            tag("g.grid", self._grid()),
            self._roofs(self.peaks) if self.peaks else None,
            (self._point(step, legend) for step in self.tallies),
            viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
            width=_WIDTH,
            role="img",
            aria_label="Roofline plot",
        )

    def _grid(self) -> Iterator[Element]:
        floor, wall = _HEIGHT - _BOTTOM, _WIDTH - _RIGHT
        for tick in self.x.ticks:
            yield tag("path", d=f"M{self.x(tick)} {_TOP}V{floor}")
            yield tag("text", f"{tick:g}", x=self.x(tick), y=floor + 16, text_anchor="middle")
        for tick in self.y.ticks:
            yield tag("path", d=f"M{_LEFT} {self.y(tick)}H{wall}")
            yield tag("text", f"{tick:g}", x=_LEFT - 6, y=self.y(tick) + 4, text_anchor="end")
        yield tag(
            "text", "operations for each byte", x=(_LEFT + wall) / 2, y=_HEIGHT - 8, text_anchor="middle"
        )
        yield tag("text", "GFLOP/s", transform=f"translate(14 {floor / 2}) rotate(-90)", text_anchor="middle")

    def _roofs(self, peaks: Peaks) -> Iterator[Element]:
        x, y, wall = self.x, self.y, _WIDTH - _RIGHT
        for kind, name, bandwidth in (
            ("g.roof", "memory", peaks.memory),
            ("g.roof.upper", "L2 cache", peaks.cache),
        ):
            low, ridge = max(x.ticks[0], y.ticks[0] / bandwidth), peaks.float32 / bandwidth
            (x0, y0), (x1, y1) = ((x(each), y(each * bandwidth)) for each in (low, ridge))
            place = f"translate({x0} {y0}) rotate({math.degrees(math.atan2(y1 - y0, x1 - x0)):.1f})"
            label = tag("text", f"{name} {digits(bandwidth)} GB/s", x=14, y=-6, transform=place)
            yield tag(kind, tag("path", d=f"M{x0} {y0}L{x1} {y1}"), label)
        for name, rate, offset in (("float32", peaks.float32, -6), ("float64", peaks.float64, 14)):
            near, ridge = (x(max(rate / each, x.ticks[0])) for each in (peaks.cache, peaks.memory))
            label = tag(
                "text", f"{name} {digits(rate)} GFLOP/s", x=wall - 6, y=y(rate) + offset, text_anchor="end"
            )
            yield tag("g.roof.upper", tag("path", d=f"M{near} {y(rate)}H{ridge}"))
            yield tag("g.roof", tag("path", d=f"M{ridge} {y(rate)}H{wall}"), label)

    def _point(self, step: Step, legend: Legend) -> Element:
        tally, longest = self.tallies[step], max(each.nanoseconds for each in self.tallies.values())
        intensity, rate = tally.operations / tally.bytes, tally.operations / tally.nanoseconds
        words = f"{step.title}: {in_seconds(tally.seconds)} at {digits(rate)} GFLOP/s"
        radius = math.sqrt(10**2 + (18**2 - 10**2) * tally.nanoseconds / longest)
        mark = badge(legend.number(step), self.x(intensity), self.y(rate), radius)
        return tag("g.point", tag("title", words), mark, style=f"--hue:{legend.colour(step)}")
