"""The programs that are compared, and how to run a workload on one."""

import functools
import os
import re
import shutil
import signal
import subprocess
from enum import Enum
from pathlib import Path
from typing import NamedTuple

OLDEST_GO = (1, 25)
TIME_LIMIT_SECONDS = 60
TIMED_OUT = (124, 128 + signal.SIGKILL)  # the exit statuses of timeout(1)

# What a workload needs in place of cede's default settings.
SETTINGS = {"threads": {"CEDE_SLICE": "200us"}}

# Workloads that need more than the usual limit: `jobs` is 300 s of CPU time, and `tree` over 20.
LONGER_LIMITS_SECONDS = {"jobs": 400, "tree": 120}

# A row gives these servers a percentage of their capacity, which the program is given as requests a second.
PACED = ("http-load", "gateway")

# A workload with this prefix runs as on Linux 5.14 to 6.12, where each stack's guard is a mapping.
OLD_KERNEL = "old-"
AS_ON_OLD_KERNEL = ["--without", "guard-advice", "--without", "bulk-advice"]

Figures = dict[str, str]


class Side(Enum):
    """The value is the program's name in the build folder."""

    GO = "peer"
    STATIC = "cede-static"
    SHARED = "cede-shared"
    PTHREADS = "pthreads"
    OPENMP = "openmp"  # it runs only the parallel loops
    TIMED = "cede-timed"  # it times its process-wide locks

    @property
    def title(self) -> str:
        return {Side.GO: "Go", Side.OPENMP: "OpenMP"}.get(self, str(self.value).replace("-", " "))

    def program(self, build_dir: Path) -> Path:
        return build_dir / "bench" / self.value


CEDE = (Side.STATIC, Side.SHARED)


class Job(NamedTuple):
    side: Side
    workload: str  # with its argument, if any
    procs: int

    def __str__(self) -> str:
        return f"{self.workload} at {self.procs} P on {self.side.title}"


class Failure(Exception):
    """A program could not be built or run; the message says why."""


def allowed_cpus() -> list[int]:
    return sorted(os.sched_getaffinity(0))


def output_of(command: list[str], settings: dict[str, str], seconds: int = TIME_LIMIT_SECONDS) -> str:
    # timeout(1) holds the limit, so a child that spins ends even if this process is killed first.
    limited = ["timeout", "--foreground", "--kill-after=2", str(seconds), *command]
    status = subprocess.run(limited, env=os.environ | settings, capture_output=True, text=True, errors="replace")
    if status.returncode == 0:
        return status.stdout
    if status.returncode in TIMED_OUT:
        cause = f"no result in {seconds} s"
    elif status.returncode < 0:
        cause = str(signal.strsignal(-status.returncode))
    else:
        cause = f"exit status {status.returncode}"
    raise Failure(f"{cause}\n{status.stderr}".strip())


def build_go_peer(build_dir: Path) -> str:
    """Returns Go's version."""
    named = os.environ.get("GO", "").strip()
    go = shutil.which(os.path.expanduser(named) or "go")
    if not go:
        raise Failure(f"GO is '{named}', which is not a program" if named else "there is no `go` on PATH")
    no_download = {"GOTOOLCHAIN": "local"}
    found = re.search(r"go((\d+)\.(\d+)\S*)", output_of([go, "version"], no_download))
    if not found:
        raise Failure(f"`{go} version` gave no Go version")
    if (int(found[2]), int(found[3])) < OLDEST_GO:
        raise Failure(f"{go} is Go {found[1]}")
    sources = map(str, sorted(Path(__file__).resolve().parent.glob("*.go")))
    # The first build compiles Go's standard library too.
    output_of([go, "build", "-o", str(Side.GO.program(build_dir)), *sources], no_download, seconds=600)
    return found[1]


@functools.cache
def capacity(server: str, procs: int, build_dir: Path) -> float:
    """The requests a second of the slower side, flat out. Measured once, so that all runs get the same rates."""
    present = [side for side in (Side.GO, Side.STATIC) if side.program(build_dir).is_file()]
    return min(float(run(Job(side, server, procs), build_dir)["per_second"]) for side in present)


def run(job: Job, build_dir: Path) -> Figures:
    words = job.workload.removeprefix(OLD_KERNEL).split()
    if words[0] in PACED and words[1:]:
        words[1] = str(round(capacity(words[0], job.procs, build_dir) * int(words[1]) / 100))
    refusals = AS_ON_OLD_KERNEL if job.workload.startswith(OLD_KERNEL) and job.side is not Side.GO else []
    command = [str(job.side.program(build_dir)), *refusals, *words]
    cpus = allowed_cpus()[:job.procs]
    if job.side is Side.PTHREADS or words[0] in ("http", "http-load"):  # whose client takes the next CPU
        command = ["taskset", "--cpu-list", ",".join(map(str, cpus)), *command]
    settings = dict.fromkeys(("GOMAXPROCS", "CEDE_MAXPROCS", "OMP_NUM_THREADS"), str(job.procs))
    settings |= SETTINGS.get(words[0], {})
    output = output_of(command, settings, LONGER_LIMITS_SECONDS.get(words[0], TIME_LIMIT_SECONDS))
    figures = dict(re.findall(r"(\S+)=(\S+)", output))
    # A few workloads set their own number of Ps, and their locks are timed at that.
    if job.side is not Side.TIMED and figures.get("P") != str(len(cpus) if job.side is Side.PTHREADS else job.procs):
        raise Failure(f"it ran at P={figures.get('P')}")
    return figures
