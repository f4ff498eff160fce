"""What the benchmark measures, and its targets. A row is one line of ROWS; rows with the same workload share runs."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from sides import CEDE, OLD_KERNEL, Job, Side

GO, PTHREADS = Side.GO, Side.PTHREADS

Bound = float | Callable[[int], float]  # a number, or one for each count of Ps


@dataclass(frozen=True)
class Target:
    """Bounds on cede's figure or, if there is a baseline, on its ratio to the baseline's."""

    least: Bound = -math.inf
    most: Bound = math.inf
    baseline: Callable[[Job], Job] | None = None  # from cede's job, the one that it is compared with
    wording: str = ""
    more_is_better: bool = False
    shows_baseline: bool = False  # in the same cell as the figure
    subtracts: bool = False  # the bounds are on what cede adds to the baseline's figure

    def bounds(self, procs: int) -> tuple[float, float]:
        least, most = (bound(procs) if callable(bound) else bound for bound in (self.least, self.most))
        return least, most


def beats(peer: Side, factor: Bound) -> Target:
    return Target(factor, baseline=lambda job: job._replace(side=peer), wording=peer.title)


def adds_to(peer: Side, most: float) -> Target:
    return Target(most=most, baseline=lambda job: job._replace(side=peer), wording=peer.title, subtracts=True)


def speeds_up(factor: float) -> Target:
    return Target(factor, baseline=lambda job: job._replace(procs=1), wording="1 P")


def keeps_work(share: float) -> Target:
    """Against one plain thread per P."""
    return Target(share, baseline=lambda job: Job(PTHREADS, "work", job.procs), wording="pthreads", more_is_better=True)


def keeps_throughput(share: float) -> Target:
    """Against a plain thread for each task."""
    return replace(beats(PTHREADS, share), more_is_better=True)


def scales_from(usual: str) -> Target:
    """At ten times the size, an item may cost a quarter more."""
    return Target(0.8, baseline=lambda job: job._replace(workload=usual), wording="usual size", shows_baseline=True)


def costs_as(other: str, wording: str, excess: float) -> Target:
    """It may cost this much more than another of cede's workloads."""
    return Target(round(1 / (1 + excess), 2), baseline=lambda job: job._replace(workload=other), wording=wording,
                  shows_baseline=True)


def within_a_round(loops: int) -> Target:
    """And a slice, in microseconds. The default slice counts in whole ticks of the kernel."""
    clock_monotonic_coarse = 6  # which Python does not name
    tick = round(time.clock_getres(clock_monotonic_coarse) * 1e6)
    time_slice = math.ceil(10_000 / tick) * tick
    return Target(most=lambda procs: (loops / procs + 1) * time_slice)


@dataclass(frozen=True)
class Row:
    workload: str
    key: str  # in the programs' output; its last word is the unit
    meaning: str
    target: Target
    beside: tuple[Side, ...] = ()  # peers that are shown, though the target does not need them
    only_procs: int | None = None
    once: bool = False  # it takes seconds, so it is repeated only on request

    def columns(self, procs: int) -> dict[Side, Job]:
        """The job behind each figure that the row shows."""
        jobs = {side: Job(side, self.workload, procs) for side in CEDE + self.beside}
        if self.target.baseline:
            baseline = self.target.baseline(jobs[Side.STATIC])
            jobs.setdefault(baseline.side, baseline)
        return {side: jobs[side] for side in Side if side in jobs}

    def jobs(self, procs: int) -> list[Job]:
        shown = self.columns(procs)
        baseline = self.target.baseline
        return list(shown.values()) + ([baseline(shown[side]) for side in CEDE] if baseline else [])


Case = tuple[Row, int]  # a row at one number of Ps

LEVEL = beats(GO, 1)
PAST_THE_CORES = 8

HEADLINE = [
    Row("wake 64", "p50_us", "lateness beside spinners, p50", beats(GO, 800), (PTHREADS,)),
    Row("wake 64", "p99_us", "lateness beside spinners, p99", beats(GO, lambda procs: 100 if procs == 1 else 50)),
    Row("wake 64", "p99_us", "lateness beside spinners, p99", beats(PTHREADS, 1)),
    Row("wake-print 64", "p99_us", "lateness beside allocators, p99", beats(PTHREADS, 1), once=True),
    Row("netwake 8", "p50_us", "TCP round trip beside spinners, p50", beats(GO, 1000), (PTHREADS,), once=True),
    Row("http", "cpu_us", "server CPU per request", LEVEL, only_procs=1),
    Row("http-busy", "added_us", "added to the quick route's p99", Target(most=5000), once=True),
    Row("sleep", "p50_us", "lateness of 100 µs, p50", beats(GO, 100), (PTHREADS,), once=True),
    Row("handoff", "p50_us", "after a marked call, p50", beats(GO, 2), only_procs=1, once=True),
    Row("handoff 50", "p50_us", "after an unmarked call, p50", beats(GO, 8), only_procs=1, once=True),
    Row("yield", "ns", "per yield", beats(GO, 4)),
    Row("checkpoint", "ns", "per call, not asked to yield", Target(most=1.5), only_procs=1),
    Row("pingpong", "ns", "per round trip", beats(GO, 4)),
    Row("ring", "ns", "per hop", beats(GO, 3)),
    Row("spawn", "ns", "per task, a million at once", beats(GO, 5)),
    Row("spawn 100", "ns", "per task, in batches", beats(GO, 6)),
    Row("skynet", "ms", "a tree of a million tasks", beats(GO, 5)),
    Row("mpmc", "ns", "per element", beats(GO, 2)),
    Row("select", "ns", "per element, from 4 channels", beats(GO, 2)),
    Row("mutex", "ns", "per lock and unlock", beats(GO, 2)),
    Row("pthread-mutex", "ns", "per lock and unlock of a pthread mutex", adds_to(PTHREADS, 3), only_procs=1),
    Row("timers", "cpu_ns", "CPU per sleep", beats(GO, 1.3)),
    Row("parked", "bytes", "per parked task", Target(most=5400), (GO,)),
    Row("parked-packable", "bytes", "per parked task, packable", beats(GO, 2), once=True),
    Row("queued", "bytes", "per task that has not run", Target(most=128), only_procs=1),
    Row("slice", "mean_us", "mean turn among 4 spinners", Target(7500, 13000), (GO,), only_procs=1, once=True),
    Row("slice", "jain", "Jain index of 4 spinners", Target(least=0.99), (GO,), only_procs=1, once=True),
    Row("allocate 8", "jain", "Jain index of allocators", Target(least=0.9), (PTHREADS,), once=True),
    Row("work 64", "rate", "spinners' rounds per µs", keeps_work(0.95), once=True),
    Row("work-movable 64", "rate", "spinners' rounds per µs", keeps_work(0.97), once=True),
    Row("zlib 16", "per_second", "jobs per second", keeps_throughput(0.97), once=True),
    Row("sqlite 16", "per_second", "jobs per second", keeps_throughput(0.97), once=True),
    Row("openssl 16", "per_second", "jobs per second", keeps_throughput(0.97), once=True),
    Row("lua 16", "per_second", "jobs per second", keeps_throughput(0.97), once=True),
    Row("threads 10000", "threads", "peak, movable, 200 µs slice", Target(most=lambda procs: procs + 6), once=True),
    Row("spin", "ms", "4 tasks that compute", speeds_up(1.9), (GO,), only_procs=2),
    Row("dump", "ms", "a dump of 100,000 parked tasks", Target(most=2000), only_procs=1, once=True),
    Row("trace", "added_ns", "added to a switch by CEDE_TRACE", Target(most=50), only_procs=1, once=True),
    Row("profile", "added_percent", "% added to the CPU time by CEDE_PROFILE", Target(most=2), only_procs=1, once=True),
    Row("idle", "switches", "context switches in 2 s", Target(most=5), (GO,), once=True),
]

PEERS = (GO, PTHREADS)

CONTRACT = [replace(row, once=True) for row in [
    Row("herd 1000", "max_us", "lateness beside a herd, worst", LEVEL, PEERS),
    Row("herd 1000", "p99_us", "lateness beside a herd, p99", Target(most=10_000), PEERS),
    Row("loop-wait 100", "max_us", "longest wait among loops", within_a_round(100), PEERS),
    Row("shares 8", "times", "a napper's CPU, over a loop's", Target(most=1.2), PEERS),
    Row("flood-tasks", "part", "loops' part of the CPU, beside short tasks", Target(least=0.2), PEERS),
    Row("flood-wakes", "part", "loops' part of the CPU, beside wake-ups", Target(least=0.2), PEERS),
    Row("newcomer 400", "p99_us", "a new task's wait behind jobs, p99", Target(most=50_000), PEERS),
    Row("jobs 10000", "threads", "peak, for jobs of 30 ms", Target(most=200), (GO,), only_procs=2),
    Row("tree 22", "stacks", "peak, in a binary tree", Target(most=10_000), (GO,)),
    Row("four-timers", "p50_us", "lateness of the fourth, p50", Target(most=100), PEERS, only_procs=PAST_THE_CORES),
]]

TENANTS = [replace(row, once=True) for row in [
    Row("tenant-job 200", "p50_us", "a 30 ms job beside a tenant's loops, p50",
        Target(most=lambda procs: 66_000 if procs == 1 else 36_000), PEERS),
    Row("tenant-job-heavy 200", "p50_us", "the same, at 100 times their weight", Target(most=33_000), only_procs=1),
    *(Row(f"weights {weight}", "points", f"points off a share of {weight}:1", Target(most=2))
      for weight in (1, 3, 100)),
    Row("cancel-call", "p99_us", "to end a blocked call, p99", Target(most=2000), (PTHREADS,)),
    Row("budget", "p99_us", "a loop's CPU past its budget, p99", Target(most=10_000), (PTHREADS,)),
    Row("cpu-time 100", "percent", "% off the thread clocks, with a weight", Target(most=2)),
    Row("cpu-time 0", "percent", "% off the thread clocks, without", Target(most=2)),
]] + [
    Row("group-switch 1000", "ns", "per switch between groups", costs_as("group-switch 2", "2 groups", 0.25),
        only_procs=1),
    *(Row(f"weighted-{row.workload}", "ns", row.meaning, costs_as(row.workload, "outside", 0.15))
      for row in HEADLINE if row.workload in ("yield", "pingpong", "spawn 100")),
]

WIDE = [
    Row("chan-1k", "ns", "per element of 1 KiB", LEVEL),
    Row("traffic", "ns", "per element, over 10,000 channels", LEVEL),
    Row("chan-waiters", "ns", "per task, 100,000 on one channel", LEVEL),
    Row("select-wide", "ns", "per element, from 64 channels", LEVEL),
    Row("select-blocking", "ns", "per element, 4 cases that wait", LEVEL),
    Row("select-wide-blocking", "ns", "per element, 64 cases that wait", LEVEL),
    Row("mutex-yield", "ns", "per lock held across a yield", LEVEL),
    Row("mutex-waiters", "ns", "per task, 100,000 on one lock", LEVEL),
    Row("rwlock", "ns", "per lock, one in 1000 to write", LEVEL),
    Row("rwlock 10", "ns", "per lock, one in 10 to write", LEVEL),
    Row("rwlock 1000000", "ns", "per lock, one in a million to write", LEVEL),
    Row("cond", "ns", "per signal and wait", LEVEL),
    Row("once", "ns", "per call after the first", LEVEL, only_procs=1),
    Row("waitgroup", "ns", "per add, done and wait", LEVEL, only_procs=1),
    Row("local", "ns", "per get, against a context value", LEVEL, only_procs=1),
    Row("now", "ns", "per reading of the clock", LEVEL, only_procs=1),
    Row("trylock", "ns", "per try and unlock", LEVEL, only_procs=1),
    Row("lock-thread", "ns", "per lock and unlock", LEVEL, only_procs=1),
    Row("marked", "ns", "per quick call that is marked as blocking", LEVEL, only_procs=1),
    Row("chan-life", "ns", "per channel made, closed and freed", LEVEL, only_procs=1),
    Row("chan-try", "ns", "per try of an empty channel", LEVEL, only_procs=1),
    Row("workers", "ns", "per job of 1000 steps, in a pool of 8", LEVEL),
    Row("mutex-work", "ns", "per 100 steps outside a lock and 100 under it", LEVEL),
    Row("barrier", "ns", "per 1000 steps between broadcasts", LEVEL),
    Row("timer-reset", "ns", "per reset", LEVEL),
    Row("ticker", "cpu_ns", "CPU per tick, of 1000 tickers", LEVEL),
    Row("timers-pending", "ns", "per timer, a million that never fire", LEVEL),
    Row("deadlines", "ns", "per wait, 50,000 with deadlines", LEVEL),
    Row("fork-deep", "ns", "per task, in a chain of 10,000", LEVEL),
    Row("fork-uneven", "ns", "per task, in a Fibonacci tree", LEVEL),
    Row("group", "ns", "per task, in groups of 10", LEVEL),
    Row("group-cancel", "ns", "per task, cancelled by the 1000", LEVEL),
    Row("pipe", "ns", "per round trip", LEVEL),
    Row("udp", "ns", "per round trip", LEVEL),
    Row("stream", "ns", "per 64 KiB over TCP", LEVEL),
    Row("dial", "ns", "per TCP dial, accept and close", LEVEL),
    # Both ends are in one process, and this many fit under a limit of 20,000 fds.
    Row("connections 9900", "ns", "per round trip, on Unix sockets", LEVEL),
    Row("thread-pingpong", "ns", "per round trip, thread to task", LEVEL),
    Row("thread-spawn", "ns", "per task that a thread starts", LEVEL),
    Row("thread-feed", "ns", "per element, thread to task", LEVEL),
    Row("thread-mutex", "ns", "per lock and unlock, on 4 threads", LEVEL),
]

SERVERS = [
    Row("readers 1000", "ns", "per message, on one pipe", costs_as("readers 1", "1 reader", 0.5)),
    Row("readers 1000", "ns", "per message, on one pipe", LEVEL),
    Row("dials 2000", "threads", "peak, for dials at once", Target(most=lambda procs: 2 * procs + 8), (GO,)),
    *(Row(f"http-load {percent}", f"{rank}_us", f"latency at {percent}% of capacity, {rank}", LEVEL, only_procs=1,
          once=True) for percent in (30, 60, 90) for rank in ("p50", "p99")),
    *(Row("pair-and-jobs", f"{rank}_us", f"a job's wait beside a ping-pong pair, {rank}", LEVEL, only_procs=2)
      for rank in ("p50", "p99")),
    Row("pair-and-jobs", "ns", "per round trip of that pair", LEVEL, only_procs=2),
    Row("gateway 60", "p99_us", "quick requests at 60% of capacity, p99", beats(GO, 2), once=True),
    Row("gateway", "per_second", "requests per second", replace(LEVEL, more_is_better=True), once=True),
    Row("pipeline", "ns", "per item, through three uneven stages", LEVEL),
]

LOOPS = [
    Row("for-even", "ns", "per loop of 100,000 like indexes", LEVEL),
    Row("for-even 5000", "ns", "per loop of 5,000 like indexes", LEVEL),
    Row("for-uneven", "ns", "per loop with a costly stretch", LEVEL),
]

EVERYDAY = [
    Row("sem", "ns", "per acquire and release", LEVEL, only_procs=1),
    Row("sem-yield", "ns", "per permit held across a yield", LEVEL),
    Row("children", "ns", "per child started and waited for", LEVEL),
    Row("signal", "ns", "per signal sent and received", LEVEL),
    Row("lines", "ns", "per line printed and read on a socket", LEVEL),
    *LOOPS,
    *(replace(row, target=replace(beats(Side.OPENMP, 0.95), shows_baseline=True)) for row in LOOPS),
]

CROWDED = [replace(row, target=LEVEL, only_procs=PAST_THE_CORES) for row in HEADLINE
           if row.workload in ("yield", "pingpong", "spawn 100", "skynet", "mpmc", "mutex")]

TENFOLD = [
    Row(f"{usual} {size}", key, meaning, scales_from(usual), only_procs=2, once=True)
    for usual, size, key, meaning in [
        ("spawn", 10_000_000, "ns", "per task"),
        ("spawn", 10_000_000, "bytes", "peak memory per task"),
        ("parked", 1_000_000, "ns", "per task, to start and park"),
        ("parked", 1_000_000, "bytes", "per parked task"),
        ("timers", 1_000_000, "cpu_ns", "CPU per sleep"),
        ("timers", 1_000_000, "bytes", "peak memory per task"),
        ("traffic", 100_000, "ns", "per element"),
        ("traffic", 100_000, "bytes", "peak memory per channel and task"),
    ]
]

BYSTANDERS = [
    Row("wg-waiters 400000", "ns", "per wake, each on its own wait group", costs_as("wg-waiters 40000", "40,000", 1),
        once=True),
    Row("tenant-mutexes 100000", "cpu_us", "overhead, beside waiters on their own locks",
        costs_as("tenant-mutexes 100", "100 waiters", 1), only_procs=1, once=True),
    *(Row(f"blocked-{name}", "ns", "beside a task that is blocked", costs_as(name, "none blocked", 0.25), only_procs=1)
      for name in ("checkpoint", "mutex")),
    Row("mutex-seldom", "ns", "per lock, one in 100 held across a yield", LEVEL),
]

ON_OLD_KERNELS = [
    replace(row, workload=OLD_KERNEL + row.workload) for row in HEADLINE + WIDE
    if row.workload in ("skynet", "timers", "parked", "parked-packable", "mutex-waiters", "connections 9900")
]

ROWS = HEADLINE + CONTRACT + TENANTS + WIDE + EVERYDAY + SERVERS + CROWDED + TENFOLD + BYSTANDERS + ON_OLD_KERNELS
