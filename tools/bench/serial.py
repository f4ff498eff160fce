"""The serial fraction: the part of each workload's CPU time in which a process-wide lock is held."""

from results import Results
from rows import Row
from sides import Job, Side
from table import render, rounded

PROCS = [2, 64]
TARGET_PERCENT = 1
# A workload that uses less CPU than this mostly sleeps, and its locks would be free on any number of cores.
BUSY_CORES = 0.1


def list_jobs(rows: list[Row]) -> list[Job]:
    return list(dict.fromkeys(Job(Side.TIMED, row.workload, procs) for row in rows for procs in PROCS))


def cells(workload: str, results: Results) -> list[str]:
    jobs = [Job(Side.TIMED, workload, procs) for procs in PROCS]
    locked, membarriers, cores = ([results.median(job, key) for job in jobs]
                                  for key in ("locked_percent", "membarriers", "cores"))
    busy = [percent or 0 for percent, used in zip(locked, cores) if (used or 0) >= BUSY_CORES]
    verdict = "failed" if None in locked else "idle" if not busy else "met" if max(busy) <= TARGET_PERCENT else "short"
    longest = results.runs[jobs[0]][0]["longest_held"] if verdict == "short" else ""
    return [workload, *("" if value is None else f"{max(value, 0):.2f}%" for value in locked), longest,
            *("" if value is None else rounded(value) for value in membarriers), verdict]


def describe(rows: list[Row], results: Results, markdown: bool) -> str:
    measured = {job.workload for job in list_jobs(rows) if job in results.runs or job in results.failed}
    workloads = dict.fromkeys(row.workload for row in rows)
    lines = [cells(workload, results) for workload in workloads if workload in measured]
    headings = ["workload", *(f"locked, {procs} P" for procs in PROCS), "lock",
                *(f"membarrier/s, {procs} P" for procs in PROCS), "result"]
    return render(lines, markdown, headings)
