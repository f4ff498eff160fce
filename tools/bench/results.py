"""The figures of every run, and their form in a file."""

import json
import statistics
from dataclasses import dataclass, field
from pathlib import Path

from sides import Figures, Job, Side


@dataclass
class Results:
    conditions: str  # the machine and the settings, as a sentence
    procs: list[int]
    runs: dict[Job, list[Figures]] = field(default_factory=dict)
    failed: set[Job] = field(default_factory=set)

    def median(self, job: Job, key: str) -> float | None:
        values = [float(figures[key]) for figures in self.runs.get(job, []) if key in figures]
        return statistics.median(values) if values and job not in self.failed else None

    def save(self, path: Path) -> None:
        jobs = [{"side": job.side.value, "workload": job.workload, "procs": job.procs, "failed": job in self.failed,
                 "runs": runs} for job, runs in self.runs.items()]
        path.write_text(json.dumps({"conditions": self.conditions, "procs": self.procs, "jobs": jobs}, indent=1) + "\n")


def load(path: Path) -> Results:
    """Raises OSError or ValueError, with a message for the user."""
    try:
        saved = json.loads(path.read_text())
        results = Results(str(saved["conditions"]), [int(count) for count in saved["procs"]])
        for entry in saved["jobs"]:
            job = Job(Side(entry["side"]), entry["workload"], entry["procs"])
            results.runs[job] = [dict(figures) for figures in entry["runs"]]
            if entry["failed"]:
                results.failed.add(job)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a file that --save wrote ({type(error).__name__}: {error})") from error
    return results
