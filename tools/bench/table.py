"""Turns the runs' figures into the table: medians, ratios and verdicts."""

import math

from results import Results
from rows import Row, Target
from sides import CEDE, Job, Side

FIGURE_COLUMNS = (Side.GO, Side.PTHREADS, *CEDE)
HEADINGS = ["workload", "figure", "P", *(side.title for side in FIGURE_COLUMNS), "ratio", "target", "result"]
ALIGNED_LEFT = {"workload", "figure", "target", "lock", "result"}
NANOSECONDS = {"s": 1e9, "ms": 1e6, "µs": 1e3, "ns": 1.0}


def rounded(value: float) -> str:
    """Three significant digits, but every digit before the point."""
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def with_unit(value: float, key: str) -> str:
    unit = key.rpartition("_")[2].replace("us", "µs")
    if unit not in NANOSECONDS:
        return f"{value:.4g}" if key == "jain" else rounded(value) + (" B" if unit == "bytes" else "")
    nanoseconds = value * NANOSECONDS[unit]
    unit = next((name for name, size in NANOSECONDS.items() if abs(nanoseconds) >= size), "ns")
    return f"{rounded(nanoseconds / NANOSECONDS[unit])} {unit}"


def describe_target(row: Row, procs: int) -> str:
    least, most = row.target.bounds(procs)
    if row.target.subtracts:
        return f"at most {with_unit(most, row.key)} over {row.target.wording}"
    if row.target.baseline:
        return f"{least:g}x {row.target.wording}"
    if least == -math.inf:
        return f"at most {with_unit(most, row.key)}"
    if most == math.inf:
        return f"at least {with_unit(least, row.key)}"
    return f"{with_unit(least, row.key)} to {with_unit(most, row.key)}"


def score(target: Target, job: Job, key: str, results: Results) -> float | None:
    """What the target's bounds apply to: cede's figure, a difference, or a ratio in which more is better."""
    figure = results.median(job, key)
    if figure is None or not target.baseline:
        return figure
    baseline = results.median(target.baseline(job), key)
    if baseline is None:
        return None
    if target.subtracts:
        return figure - baseline
    above, below = (figure, baseline) if target.more_is_better else (baseline, figure)
    return above / below if below else math.inf


def scores(row: Row, procs: int, results: Results) -> list[float]:
    """One for each way of linking, or none if any is missing."""
    jobs = row.columns(procs)
    found = [value for side in CEDE if (value := score(row.target, jobs[side], row.key, results)) is not None]
    return found if len(found) == len(CEDE) else []


def figure_cell(row: Row, job: Job, results: Results) -> str:
    if job in results.failed:
        return "failed"
    jobs = [row.target.baseline(job), job] if row.target.baseline and row.target.shows_baseline else [job]
    return " → ".join(with_unit(value, row.key) for one in jobs if (value := results.median(one, row.key)) is not None)


def cells(row: Row, procs: int, results: Results) -> list[str]:
    jobs = row.columns(procs)
    shown = [figure_cell(row, jobs[side], results) if side in jobs else "" for side in FIGURE_COLUMNS]
    ratios = ""
    if values := scores(row, procs, results):
        least, most = row.target.bounds(procs)
        verdict = "met" if all(least <= value <= most for value in values) else "short"
        if row.target.subtracts:
            ratios = " / ".join(f"{value:+.2g}" for value in values)
        elif row.target.baseline:
            ratios = " / ".join(f"{rounded(value)}x" for value in values)
    elif results.failed.intersection(row.jobs(procs)):
        verdict = "failed"
    else:
        verdict = "no Go" if Side.GO in jobs and jobs[Side.GO] not in results.runs else "no figure"
    name = row.workload + (" †" if row.once else "")
    return [name, row.meaning, str(procs), *shown, ratios, describe_target(row, procs), verdict]


def render(lines: list[list[str]], markdown: bool, headings: list[str]) -> str:
    widths = [max(2, *map(len, column)) for column in zip(headings, *lines)]  # a rule needs room for "-:"
    left = [heading in ALIGNED_LEFT for heading in headings]
    rule = ["-" * width for width in widths]
    if markdown:
        rule = [dashes if is_left else dashes[1:] + ":" for dashes, is_left in zip(rule, left)]

    def joined(line: list[str]) -> str:
        padded = [cell.ljust(size) if is_left else cell.rjust(size) for cell, size, is_left in zip(line, widths, left)]
        return f"| {' | '.join(padded)} |" if markdown else "  ".join(padded).rstrip()

    return "\n".join(map(joined, [headings, rule, *lines]))
