#!/usr/bin/env python3
"""Runs the same workloads on cede, Go and plain pthreads in turn, and prints medians, ratios and targets.
It exits 1 if a program fails; a figure that is short of its target is only reported."""

import argparse
import os
import re
import sys
from collections import Counter
from pathlib import Path

import chart
import serial
import sides
import table
from results import Results, load
from rows import ROWS, Case, Row
from sides import Failure, Job, Side

WORKLOADS = list(dict.fromkeys(row.workload for row in ROWS))
KNOWN = f"The workloads are: {', '.join(WORKLOADS)}."

HOW_TO_GET_GO = """\
The Go figures need Go {}.{} or newer: get it from https://go.dev/dl or as conda-forge's go-nocgo, then put it
on PATH or set GO to the program. Going on without it.""".format(*sides.OLDEST_GO)

LEGEND = """\
A ratio is how many times better cede did than what its target names, linked statically / dynamically.
A target is met when both meet it. On pthreads, P is the number of CPUs that the process may use.
A row marked † takes seconds, and runs once without --repeat-all. An arrow leads from the baseline's figure."""


def positive(text: str) -> int:
    if not text.strip().isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def procs_list(text: str) -> list[int]:
    counts = sorted({positive(word) for word in text.replace(",", " ").split() or [text]})
    cpus = len(sides.allowed_cpus())
    if counts[-1] > cpus:
        raise argparse.ArgumentTypeError(f"{counts[-1]} Ps need as many CPUs, and this process may use {cpus}")
    return counts


def output_file(text: str) -> Path:
    """Checked before the measuring, which is long."""
    path = Path(text).expanduser()
    if path.is_dir() or not path.parent.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"'{text}' is not a file that can be written")
    return path


def select_rows(words: list[str]) -> list[Row]:
    """A name takes every row of that name; with a number after it, quoted or not, only those with that argument."""
    names = re.findall(r"\S+(?: \d+\b)?", " ".join(" ".join(words).lower().replace(",", " ").split()))

    def matches(row: Row, name: str) -> bool:
        return name in (row.workload, row.workload.split()[0])

    for name in names:
        if not any(matches(row, name) for row in ROWS):
            raise ValueError(f"there is no workload '{name}'. {KNOWN}")
    return [row for row in ROWS if not names or any(matches(row, name) for name in names)]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/run bench", description=__doc__, epilog=KNOWN)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="what to run (default: everything)")
    parser.add_argument("--runs", type=positive, default=3, metavar="N", help="runs of each program (default: 3)")
    parser.add_argument("--procs", type=procs_list, default=[1, 2][:len(sides.allowed_cpus())], metavar="LIST",
                        help="numbers of Ps, such as 1,4 (default: 1,2); some rows have a number of their own")
    parser.add_argument("--build-dir", type=Path, default=Path(__file__).resolve().parents[2] / "build", metavar="DIR",
                        help="where the target `bench` was built (default: build)")
    parser.add_argument("--serial", action="store_true",
                        help="measure instead the time under process-wide locks, once, at 2 Ps and at 64")
    parser.add_argument("--markdown", action="store_true", help="print the table as Markdown")
    parser.add_argument("--repeat-all", action="store_true", help="repeat the long rows too, which otherwise run once")
    parser.add_argument("--chart", type=output_file, metavar="FILE", help="draw the ratios to Go, as SVG")
    parser.add_argument("--save", type=output_file, metavar="FILE", help="keep every run's figures, as JSON")
    parser.add_argument("--load", type=Path, metavar="FILE", help="show what --save kept, and measure nothing")
    options = parser.parse_intermixed_args()
    try:
        options.rows = select_rows(options.workloads)
        options.loaded = load(options.load) if options.load else None
    except (OSError, ValueError) as error:
        parser.error(str(error))
    options.build_dir = options.build_dir.resolve()
    for side in (*sides.CEDE, Side.PTHREADS, Side.OPENMP, Side.TIMED):
        if not options.loaded and not side.program(options.build_dir).is_file():
            parser.error(f"{side.program(options.build_dir)} is missing: build the ninja target `bench` first")
    return options


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def warn(text: str) -> None:
    show_progress("")
    print(f"bench: {text}", file=sys.stderr)


def prepare_go(build_dir: Path) -> str | None:
    """Returns Go's version, if it can take part."""
    show_progress("building the Go side")
    try:
        return sides.build_go_peer(build_dir)
    except Failure as failure:
        warn(f"{failure}\n{HOW_TO_GET_GO}")
        return None


def run_jobs(jobs: list[Job], build_dir: Path, results: Results) -> None:
    for done, job in enumerate(jobs):
        if job in results.failed:
            continue
        show_progress(f"[{done + 1}/{len(jobs)}] {job}")
        try:
            results.runs.setdefault(job, []).append(sides.run(job, build_dir))
        except Failure as failure:
            results.failed.add(job)
            warn(f"{job} failed: {failure}")
    show_progress("")


def describe_conditions(runs: int, repeat_all: bool, go_version: str | None) -> str:
    system = os.uname()
    facts = ["One run" if runs == 1 else f"Medians of {runs} runs", f"{len(sides.allowed_cpus())} CPUs", system.machine,
             f"{system.sysname} {system.release}"]
    if repeat_all:
        facts.append("--repeat-all")
    if go_version:
        facts.append(f"Go {go_version}")
    facts += [f"{name}={value}" for name, value in os.environ.items() if re.match("CEDE_(?!MAXPROCS)", name)]
    return ", ".join(facts) + "."


def list_cases(rows: list[Row], procs: list[int]) -> list[Case]:
    return [(row, count) for row in rows for count in ([row.only_procs] if row.only_procs else procs)]


def list_jobs(cases: list[Case]) -> list[Job]:
    return list(dict.fromkeys(job for row, procs in cases for job in row.jobs(procs)))


def measure(options: argparse.Namespace) -> Results:
    """Every job runs once before any runs again, so that a change in the machine's load falls on all sides alike."""
    if options.serial:
        results = Results(describe_conditions(1, False, None), serial.PROCS)
        run_jobs(serial.list_jobs(options.rows), options.build_dir, results)
        return results
    cases = list_cases(options.rows, options.procs)
    repeated = [(row, procs) for row, procs in cases if options.repeat_all or not row.once]
    jobs = list_jobs(cases) + list_jobs(repeated) * (options.runs - 1)
    go_version = prepare_go(options.build_dir) if any(job.side is Side.GO for job in jobs) else None
    results = Results(describe_conditions(options.runs, options.repeat_all, go_version), options.procs)
    run_jobs([job for job in jobs if go_version or job.side is not Side.GO], options.build_dir, results)
    return results


def print_table(cases: list[Case], results: Results, markdown: bool) -> None:
    lines = [table.cells(row, procs, results) for row, procs in cases]
    tally = ", ".join(f"{count} {verdict}" for verdict, count in Counter(line[-1] for line in lines).items())
    print(results.conditions, table.render(lines, markdown, table.HEADINGS), sep="\n\n")
    print(f"\n{LEGEND}\nTargets: {tally}.")


def main() -> int:
    options = parse_options()
    results = options.loaded or measure(options)
    cases = [(row, procs) for row, procs in list_cases(options.rows, results.procs)
             if all(row.columns(procs)[side] in results.runs for side in sides.CEDE)]
    if options.serial:
        print(results.conditions, serial.describe(options.rows, results, options.markdown), sep="\n\n")
    elif cases:
        print_table(cases, results, options.markdown)
    else:
        warn(f"{options.load} has no figures for those workloads")
        return 2
    try:
        if options.save:
            results.save(options.save)
        if options.chart:
            options.chart.write_text(chart.draw(cases, results), encoding="utf-8")
    except (OSError, ValueError) as error:
        warn(str(error))
        return 1
    return 1 if results.failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        show_progress("")
        sys.exit(130)
