"""Draws the ratios to Go as an SVG: a line for each row, a bar for each number of Ps, on a log scale."""

import math
from dataclasses import dataclass
from html import escape
from itertools import groupby

import table
from results import Results
from rows import Case, Row
from sides import Side

WIDTH, PLOT_LEFT, PLOT_RIGHT, PLOT_TOP = 960, 410, 900, 112
BAR, GAP = 11, 8  # the height of a bar, and the space between rows
COLOURS = ("#0072b2", "#56b4e9", "#009e73", "#cc79a7")  # told apart with any colour vision
INK, FAINT, SHORT = "#1f2328", "#59636e", "#c4320a"


@dataclass(frozen=True)
class Bar:
    row: Row
    procs: int
    ratio: float
    target: float


def find_bars(cases: list[Case], results: Results) -> list[Bar]:
    """Each has the lower of the static and the shared ratio."""
    bars = []
    for row, procs in cases:
        ratios = table.scores(row, procs, results)
        if row.target.wording == Side.GO.title and ratios and 0 < min(ratios) < math.inf:
            bars.append(Bar(row, procs, min(ratios), row.target.bounds(procs)[0]))
    return bars


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}"/>'


def text(x: float, y: float, words: str, size: int = 12, colour: str = INK, anchor: str = "start") -> str:
    return (f'<text x="{x:.1f}" y="{y:.1f}" font-size="{size}" fill="{colour}" text-anchor="{anchor}">'
            f"{escape(words)}</text>")


def target_mark(x: float, y: float) -> str:
    return box(x - 1.5, y - 1, 3, BAR + 1, INK)


class Scale:
    def __init__(self, bars: list[Bar]) -> None:
        values = [value for bar in bars for value in (bar.ratio, bar.target)]
        self.least, self.most = min(0.5, *values) / 1.1, max(2, *values) * 1.1

    def x(self, ratio: float) -> float:
        return PLOT_LEFT + (PLOT_RIGHT - PLOT_LEFT) * math.log(ratio / self.least, self.most / self.least)

    def ticks(self) -> list[float]:
        powers = range(math.floor(math.log10(self.least)), math.ceil(math.log10(self.most)))
        steps = (1, 2, 5) if self.most / self.least < 2000 else (1,)  # or the labels would touch
        return [tick for power in powers for step in steps if self.least <= (tick := step * 10.0**power) <= self.most]


def draw_heading(conditions: str, colours: dict[int, str]) -> list[str]:
    parts = [text(16, 28, "How many times better than Go", 18),
             text(16, 48, f"{conditions} The lower of static and shared linking; log scale.", colour=FAINT)]
    x = 16
    for procs, colour in colours.items():
        parts += [box(x, 64, 22, BAR, colour), text(x + 28, 74, f"{procs} P")]
        x += 76
    return parts + [target_mark(x, 64), text(x + 8, 74, "target"), text(x + 70, 74, "red: short of it", colour=SHORT)]


def draw_axis(scale: Scale, bottom: float) -> list[str]:
    parts = []
    for tick in scale.ticks():
        colour = FAINT if tick == 1 else "#d8dee4"
        parts.append(box(scale.x(tick) - 0.5, PLOT_TOP, 1, bottom - PLOT_TOP, colour))
        parts += [text(scale.x(tick), y, f"{tick:g}x", 11, FAINT, "middle") for y in (PLOT_TOP - 6, bottom + 15)]
    return parts


def draw_bar(bar: Bar, y: float, scale: Scale, colour: str) -> list[str]:
    left, right = sorted((scale.x(1), scale.x(bar.ratio)))
    label_x = max(right, scale.x(bar.target)) + 6
    return [box(left, y, right - left, BAR - 1, colour), target_mark(scale.x(bar.target), y),
            text(label_x, y + BAR - 2, f"{table.rounded(bar.ratio)}x", 11, INK if bar.ratio >= bar.target else SHORT)]


def draw(cases: list[Case], results: Results) -> str:
    bars = find_bars(cases, results)
    if not bars:
        raise ValueError("there is nothing to chart: no row has a ratio to Go")
    scale = Scale(bars)
    colours = {procs: COLOURS[i % len(COLOURS)] for i, procs in enumerate(sorted({bar.procs for bar in bars}))}
    stripes, body, y = [], [], PLOT_TOP
    for index, (row, group) in enumerate(groupby(bars, lambda bar: bar.row)):
        of_row = list(group)
        height = len(of_row) * BAR + GAP
        if index % 2 == 0:
            stripes.append(box(8, y, WIDTH - 16, height, "#f3f5f7"))
        baseline = y + height / 2 + 4
        body += [text(16, baseline, row.workload), text(156, baseline, row.meaning, 11, FAINT)]
        for i, bar in enumerate(of_row):
            body += draw_bar(bar, y + GAP / 2 + i * BAR, scale, colours[bar.procs])
        y += height
    size = f'width="{WIDTH}" height="{y + 28}" viewBox="0 0 {WIDTH} {y + 28}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">',
                      box(0, 0, WIDTH, y + 28, "#ffffff"), *draw_heading(results.conditions, colours), *stripes,
                      *draw_axis(scale, y), *body, "</svg>\n"])
