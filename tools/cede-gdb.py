"""gdb commands for programs that use cede. Load them with `source tools/cede-gdb.py`, then see `help cede`.

They only read memory, so they work on a core file too. They need cede's debug information, which its build keeps."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import gdb
import gdb.unwinder

WAIT_PENDING = -2**31
TASK_NEW = 1
GROUPS_PER_CHUNK = 256
LIMIT_OF_ONE_CPU = 2**20
WORD = 8

# A saved context, as platform/*/switch.S lays it out: the register in each word, and how many words there are.
CONTEXTS: dict[str, tuple[list[str], int]] = {
    "i386:x86-64": (["", "r15", "r14", "r13", "r12", "rbx", "rbp", "pc"], 8),
    "aarch64": (["x29", "pc"] + [f"x{number}" for number in range(19, 29)], 22),
}


def output_of(command: str) -> str:
    return gdb.execute(command, to_string=True) or ""


def runtime_symbol(name: str) -> Any:
    symbol = gdb.lookup_static_symbol(name) or gdb.lookup_global_symbol(name)
    if symbol is None or not gdb.selected_inferior().threads():
        raise gdb.GdbError("cede: this needs a process or a core file that holds cede, with its debug information")
    return symbol


def pointer(struct: str, address: Any) -> Any:
    """The type comes from a file of cede's that defines it, since the program may have one of the same name."""
    block = runtime_symbol("inspect_task").symtab.static_block()
    return gdb.Value(int(address)).cast(gdb.lookup_type(f"struct {struct}", block).pointer())


def shown(name: Any) -> str:
    """A task's name, with nothing in it that a terminal would act on."""
    text = name.string(encoding="utf-8", errors="surrogateescape")
    return "".join(letter if letter.isprintable() and letter not in '"\\' else
                   "".join(f"\\x{byte:02x}" for byte in letter.encode(errors="surrogateescape")) for letter in text)


class Task:
    def __init__(self, descriptor: Any) -> None:
        self.descriptor = descriptor
        self.id = int(descriptor["id"])
        self.fiber = pointer("fiber", descriptor["fiber"]) if int(descriptor["state"]) > TASK_NEW else None
        if self.fiber is not None and not int(self.fiber["base"]):
            raise gdb.GdbError("cede: this core file lacks the tasks' stacks, as gcore stops at their guards; "
                               "have the kernel write one, by SIGQUIT")
        self.saved_sp = 0 if self.fiber is None else int(self.fiber["packed_copy"]) or int(self.fiber["sp"])
        self.m = None if self.fiber is None or self.saved_sp else pointer("m", descriptor["m"])

    def thread(self) -> Any:
        tid = None if self.m is None else int(self.m["tid"])
        return next((thread for thread in gdb.selected_inferior().threads() if thread.ptid[1] == tid), None)

    def state(self) -> str:
        if self.fiber is None:
            return "not started"
        wait = pointer("wait", self.fiber["wait"])
        if int(wait) and int(wait["result"]) == WAIT_PENDING:
            return f"waiting ({runtime_symbol('wait_reason_names').value()[int(wait['reason'])].string()})"
        if int(self.fiber["signal_frame"]):
            return "preempted"
        if self.m is None or str(self.m["state"]) == "M_QUEUED":
            return "runnable"
        return "running" if int(self.m["p"]) else "running or blocked, without a P"

    def __str__(self) -> str:
        name = self.descriptor["name"]
        holder = self.descriptor if self.fiber is None else self.fiber
        function = holder["fn"]
        if "<task_with_inheritance>" in str(function):
            function = holder["arg"].cast(gdb.lookup_type("struct inheritance").pointer())["fn"]
        symbol = re.search("<(.*)>", str(function))
        thread = self.thread()
        return "".join([f"task {self.id}", f' "{shown(name)}"' if int(name) else "", f": {self.state()}",
                        f", in {symbol[1] if symbol else function}", f", on gdb thread {thread.num}" if thread else ""])


def all_tasks(only_id: int | None = None) -> Iterator[Task]:
    slabs = runtime_symbol("task_slabs")
    task_type = pointer("task", 0).type.target()
    for index in range(int(runtime_symbol("task_slab_count").value())):
        begin, end = (int(slabs.value()[index][edge]) for edge in ("begin", "end"))
        words = memoryview(bytes(gdb.selected_inferior().read_memory(begin, end - begin))).cast("Q")
        for place, task_id in enumerate(words[task_type["id"].bitpos // 8 // WORD::task_type.sizeof // WORD]):
            if task_id and only_id in (None, task_id):
                yield Task(pointer("task", begin + place * task_type.sizeof))


def all_groups() -> Iterator[str]:
    """A line for each group that has a name, a weight, a limit or a budget."""
    chunks = runtime_symbol("cpu_group_chunks").value()
    for index in range(1, int(runtime_symbol("cpu_group_end").value())):
        group = chunks[index // GROUPS_PER_CHUNK][index % GROUPS_PER_CHUNK]
        name, share = shown(group["name"]), group["share_memory"]
        if not int(group["id"]) or not (name or int(group["share"]) or int(group["budget_given"])):
            continue
        weight, limit, throttled, since = (int(share[field]) if int(share) else 0
                                           for field in ("weight", "limit", "throttled_time", "throttled_since"))
        if since:
            throttled += max(int(runtime_symbol("coarse_now").value()) - since, 0)
        yield "".join([f"group {int(group['id'])}", f' "{name}"' if name else "", f": weight {weight}",
                       f", limit {limit / LIMIT_OF_ONE_CPU:.3f} CPUs" if limit else "",
                       f", CPU time {int(group['cpu_time']) / 1e6:.1f} ms, throttled for {throttled / 1e6:.1f} ms"])


class FrameId:
    def __init__(self, sp: Any, pc: Any) -> None:
        self.sp, self.pc = sp, pc


class SavedContextUnwinder(gdb.unwinder.Unwinder):  # type: ignore  # the stubs lack this class
    """Says that the thread's innermost frame was called from a saved context. gdb then unwinds that task's stack,
    with no register changed."""

    def __init__(self) -> None:
        super().__init__("cede")
        self.saved_sp = 0
        self.borrowed_frames = 0

    def __call__(self, frame: Any) -> Any:
        if not self.saved_sp or frame.level() != self.borrowed_frames - 1:
            return None
        names, words = CONTEXTS[frame.architecture().name()]
        word_type = gdb.lookup_type("unsigned long")
        saved = gdb.Value(self.saved_sp).cast(word_type.pointer())
        caller = frame.create_unwind_info(FrameId(saved, frame.read_register("pc")))
        caller.add_saved_register("sp", saved + words)
        for index, name in enumerate(names):
            if name:
                caller.add_saved_register(name, saved[index] + 0)
        return caller

    def backtrace(self, saved_sp: int, command: str) -> str:
        frame: Any = gdb.newest_frame()
        while frame.type() == gdb.INLINE_FRAME:
            frame = frame.older()
        self.saved_sp, self.borrowed_frames = saved_sp, frame.level() + 1
        try:
            gdb.invalidate_cached_frames()
            frames = re.split(r"(?m)^#\d+ +", output_of(command))[1 + self.borrowed_frames:]
        finally:
            self.saved_sp = 0
            gdb.invalidate_cached_frames()
        return "".join(f"#{number:<2} {text}" for number, text in enumerate(frames))


def backtrace_of_thread(thread: Any, command: str) -> str:
    before = gdb.selected_thread()
    thread.switch()
    try:
        return output_of(command)
    finally:
        before.switch()


class CedeCommands(gdb.Command):
    """Look at cede's tasks."""

    def __init__(self) -> None:
        super().__init__("cede", gdb.COMMAND_STACK, prefix=True)


class ListTasks(gdb.Command):
    """List every task, with its state and its function.
Usage: cede tasks [TEXT]
With TEXT, only the lines that hold it."""

    def __init__(self) -> None:
        super().__init__("cede tasks", gdb.COMMAND_STACK)

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        for line in map(str, sorted(all_tasks(), key=lambda task: task.id)):
            if argument.strip() in line:
                print(line)


class ListGroups(gdb.Command):
    """List the groups that have a name, a weight, a limit or a budget, with their CPU time.
Usage: cede groups"""

    def __init__(self) -> None:
        super().__init__("cede groups", gdb.COMMAND_STACK)

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        for line in all_groups():
            print(line)


class ShowBacktrace(gdb.Command):
    """Show a task's backtrace, whether or not it has a thread.
Usage: cede bt ID [full]
With `full`, local variables too."""

    def __init__(self) -> None:
        super().__init__("cede bt", gdb.COMMAND_STACK)
        self.unwinder = SavedContextUnwinder()
        gdb.unwinder.register_unwinder(None, self.unwinder, replace=True)

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        parsed = re.fullmatch(r"(\d+)(\s+-?full)?", argument.strip())
        if not parsed:
            raise gdb.GdbError("usage: cede bt ID [full]; `cede tasks` lists the ids")
        task = next(all_tasks(int(parsed[1])), None)
        if task is None:
            raise gdb.GdbError(f"cede: there is no task {parsed[1]}; `cede tasks` lists them")
        print(task)
        command = "backtrace full" if parsed[2] else "backtrace"
        if task.saved_sp:
            print(self.unwinder.backtrace(task.saved_sp, command), end="")
        elif task.thread():
            print(backtrace_of_thread(task.thread(), command), end="")


CedeCommands()
ListTasks()
ListGroups()
ShowBacktrace()
output_of("handle SIGURG nostop noprint pass")
