#!/usr/bin/env python3
"""Writes build.ninja. With no options it rewrites the committed one; run it after adding or removing a source file."""

import argparse
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parent

# libgcc_s must come first: Debian's libunwind also exports _Unwind_*, and would break C++ exceptions and pthread_exit.
# It shares one word with its options, since users' build systems sort -l words apart from the others.
SYSTEM_LIBS = "-Wl,--push-state,--no-as-needed,-lgcc_s,--pop-state -lunwind -pthread"

SONAME = "libcede.so." + re.findall(r"#define CEDE_VERSION_MAJOR (\d+)", (ROOT / "core/include/cede.h").read_text())[0]

PREFLIGHT = "tools/packaging/preflight.sh"
PREFLIGHT_PASSED = "$builddir/obj/preflight"

# No shadow-stack claim in the ELF notes: a context switch would break it.
LIBRARY_FLAGS = ("-fPIC -fvisibility=hidden -fno-plt -fno-omit-frame-pointer -fcf-protection=none "
                 "-fno-stack-protector -falign-functions=64 -DCEDE_KEEP_ERRNO")

# For users' files, with cede's errno.h on their path. A probe in each page of a large frame meets the stack's guard.
USER_FLAGS = "-fstack-clash-protection"

FILE_FLAGS = {
    "tools/bench/parallel/openmp.c": "-fopenmp",
    "core/sched/held_locks.c": "-fexceptions",  # they pass through pthread_once
    "tests/user_flags.c": "-Icore/include/cede $user_flags",
}

LINKINGS = {"static": "$builddir/libcede.a", "shared": "$builddir/libcede.so"}

# Only the targets `tests` and `bench` need these: plain `ninja` builds no example that is named here.
TEST_LIBS = "-lcmocka -lm"
COMPONENT_LIBS = "-lz -lsqlite3 -lcrypto -llua5.4"
CANCELLATION_LIBS = "-lhiredis -lpq -lcurl -lsqlite3 -llua5.4 -lpcre2-8"
EXAMPLE_LIBS = {"lua": "-llua5.4", "scripts": "-llua5.4", "tls": "-lssl -lcrypto"}
# Cross builds and sanitizer builds do without these libraries, and without their servers.
DATABASE_EXAMPLE_LIBS = {"redis": "-lhiredis", "postgresql": "-lpq"}

RULES = """\
rule preflight
  command = $in '$tool_prefix' '$system_libs' $cc && touch $out
  description = CHECK the compiler and the libraries

rule cc
  command = $cc -std=gnu11 $flags $extra -MD -MF $out.d -c $in -o $out
  depfile = $out.d
  deps = gcc
  description = CC $in

rule cxx
  command = $cxx -std=gnu++17 $flags -Wno-missing-field-initializers $extra -MD -MF $out.d -c $in -o $out
  depfile = $out.d
  deps = gcc
  description = CXX $in

# One object with its internal names made local, so that the static library exports only cede_* too.
rule combine
  command = $cc -r -nostdlib -Wl,-T,platform/combine.ld $in -o $out && ${tool_prefix}objcopy --localize-hidden $out
  description = COMBINE $out

rule archive
  command = rm -f $out && ${tool_prefix}ar crs $out $in
  description = AR $out

rule link
  command = $linker $flags $in $extra $system_libs -o $out
  description = LINK $out

rule symlink
  command = ln -sfr $in $out
  description = SYMLINK $out

rule install
  command = python3 -B tools/packaging/install.py $out $install_options --system-libs='$system_libs' $
      --user-flags='$user_flags'
  description = $out
  pool = console
"""


def sources(*patterns: str) -> list[str]:
    return sorted(str(path.relative_to(ROOT)) for pattern in patterns for path in ROOT.glob(pattern))


class Plan:
    """The build statements, in the order in which they are written."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.compiled: set[str] = set()

    def section(self, title: str) -> None:
        self.lines.append(f"\n# {title}")

    def build(self, output: str, rule: str, inputs: list[str], after: str = "", **variables: str) -> str:
        statement = f"build {output}: {rule} " + " $\n    ".join(inputs)
        self.lines.append(f"{statement} || {after}" if after else statement.rstrip())
        self.lines += [f"  {name} = {value}" for name, value in variables.items() if value]
        return output

    def objects(self, files: list[str], extra: str = "", folder: str = "obj") -> list[str]:
        """A file is compiled once for each folder, with the flags of its first use there."""
        outputs = {file: f"$builddir/{folder}/{file}.o" for file in files}
        for file, output in sorted(outputs.items()):
            if output not in self.compiled:
                self.build(output, "cxx" if file.endswith(".cc") else "cc", [file], after=PREFLIGHT_PASSED,
                           extra=f"{extra} {FILE_FLAGS.get(file, '')}".strip())
        self.compiled.update(outputs.values())
        return list(outputs.values())

    def link(self, name: str, objects: list[str], cede: str, libs: str) -> str:
        """`cede` says how to link the library: "static", "shared" or "none". Only "static" names what that needs."""
        library = [] if cede == "none" else [LINKINGS[cede]]
        if cede == "shared":
            libs += " -Wl,-rpath,'$$ORIGIN/..'"
        return self.build(f"$builddir/{name}", "link", objects + library, extra=libs.strip(),
                          linker="$cxx" if any(file.endswith(".cc.o") for file in objects) else "",
                          system_libs="" if cede == "static" else "-pthread")

    def program(self, name: str, files: list[str], cede: str = "static", libs: str = "") -> str:
        return self.link(name, self.objects(files), cede, libs)

    def plugin(self, name: str, files: list[str], cede: str = "static") -> str:
        return self.link(name, self.objects(files, "-fPIC", "obj/pic"), cede, "-shared")


def library_sources() -> list[str]:
    return sources("core/**/*.c", "preempt/*.c", "platform/*/*.[cS]")


def runner_sources() -> list[str]:
    """The test runner and its helpers, with no case."""
    files = sources("tests/*.c", "tools/bench/without.c", "platform/*/testing/*.[cS]")
    return [file for file in files if not Path(file).name.startswith("test_")]


def plan_libraries(plan: Plan) -> list[str]:
    plan.section("The libraries")
    plan.build(PREFLIGHT_PASSED, "preflight", [PREFLIGHT])
    combined = plan.build("$builddir/obj/cede.o", "combine", plan.objects(library_sources(), "$library_flags"))
    shared_flags = f"-shared -Wl,-soname,{SONAME},-z,now,-z,nodelete,-z,defs,-Bsymbolic-functions"
    shared = plan.build(f"$builddir/{SONAME}", "link", [combined], extra=shared_flags)
    return [
        plan.build("$builddir/libcede.a", "archive", [combined]),
        plan.build("$builddir/libcede.so", "symlink", [shared]),
    ]


def plan_tools(plan: Plan) -> list[str]:
    plan.section("Examples and the stress tool")
    names = [Path(file).stem for file in sources("tools/examples/*.c")]
    examples = [plan_example(plan, name) for name in names if name not in EXAMPLE_LIBS | DATABASE_EXAMPLE_LIBS]
    return examples + [plan.program("cede-stress", sources("tools/stress/*.c", "tools/common/*.c"), libs="-lm")]


def plan_example(plan: Plan, name: str) -> str:
    libs = (EXAMPLE_LIBS | DATABASE_EXAMPLE_LIBS).get(name, "")
    return plan.program(f"examples/{name}", [f"tools/examples/{name}.c"], libs=libs)


def plan_database_examples(plan: Plan, wanted: bool) -> list[str]:
    if not wanted:
        plan.objects(["tests/tools/test_databases.c"], "-DWITHOUT_DATABASES")
        return []
    return [plan_example(plan, name) for name in DATABASE_EXAMPLE_LIBS]


def plan_bench(plan: Plan) -> list[str]:
    plan.section("The benchmark")
    common = sources("tools/bench/*.c", "tools/common/*.c", "tools/components/*.c")
    on_cede = sources("tools/bench/cede/*.c", "tools/bench/parallel/loops.c") + common
    # A loop of a few instructions takes twice as long if it happens to cross a cache line.
    aligned = "-falign-loops=32 -falign-jumps=32 -Wno-ignored-optimization-argument"
    plan.objects(sources("tools/bench/cede/*.c", "tools/bench/parallel/loops.c"), aligned)
    libs = f"{COMPONENT_LIBS} -lm"
    programs = [plan.program(f"bench/cede-{cede}", on_cede, cede, libs) for cede in LINKINGS]
    timed = plan.objects(library_sources(), "$library_flags -DCEDE_TIME_LOCKS", "obj/timed")
    timed = [plan.build("$builddir/obj/timed/cede.o", "combine", timed)]
    programs.append(plan.build("$builddir/bench/cede-timed", "link", plan.objects(on_cede) + timed, extra=libs))
    on_openmp = sources("tools/bench/parallel/*.c", "tools/common/measure.c",
                        *(f"tools/bench/{name}.c" for name in ("main", "must", "report", "without")))
    programs.append(plan.program("bench/openmp", on_openmp, "none", "-fopenmp -lm"))
    for name in ("load", "backends"):
        outside = [f"tools/bench/outside/{name}.c", "tools/common/measure.c"]
        programs.append(plan.program(f"bench/{name}", outside, "none", libs))
    return programs + [plan.program("bench/pthreads", sources("tools/bench/pthreads/*.c") + common, "none", libs)]


def plan_tests(plan: Plan) -> list[str]:
    plan.section("Tests")
    apart = sources("tests/components/*", "tests/cancellation/*")
    files = runner_sources() + [file for file in sources("tests/**/test_*.c*") if file not in apart]
    # Parts that are tested alone, through their internal headers.
    files += sources("platform/linux/cgroup.c", "core/sched/policy.c", "core/sched/account.c",
                     "core/sched/claim.c", "core/sched/share.c", "tests/core/sched/simulator.c",
                     "tools/stress/contract.c")
    files += sources("platform/linux/kernel.c")
    return [plan.program("tests/cede-tests", files, libs=TEST_LIBS)]


def plan_suites(plan: Plan) -> list[str]:
    plan.section("Cases that must be linked in another way, which cede-tests runs")
    files = runner_sources() + sources("tests/components/*.c", "tools/components/*.c")
    suites = [plan.program(f"tests/components-{cede}", files, cede, f"{COMPONENT_LIBS} {TEST_LIBS}")
              for cede in LINKINGS]
    # The library's sources take part, so that the optimiser sees into every call.
    objects = plan.objects(library_sources(), "$library_flags -flto", "obj/lto")
    objects += plan.objects(runner_sources() + ["tests/preempt/test_libc.c"], "-flto", "obj/lto")
    return suites + [plan.build("$builddir/tests/lto", "link", objects, extra=f"-flto=auto {TEST_LIBS}")]


def plan_cancellation(plan: Plan, wanted: bool) -> list[str]:
    plan.section("Cancellation of real libraries, which cede-tests runs")
    if not wanted:
        plan.objects(["tests/test_suites.c"], "-DWITHOUT_CANCELLATION_SUITE")
        return []
    files = runner_sources() + sources("tests/cancellation/*.c")
    files.remove("tests/fake_resolver.c")  # the clients need the real getaddrinfo, even for an address in digits
    return [plan.program("tests/cancellation", files, libs=f"{CANCELLATION_LIBS} {TEST_LIBS}")]


def plan_embedding(plan: Plan) -> list[str]:
    plan.section("Programs and plugins that hold cede, which cede-tests runs")

    def files(*names: str) -> list[str]:
        return [f"tests/embedding/{name}" for name in (*names, "exercise.c")]

    built = [
        plan.program("tests/host", ["tests/embedding/host.c"], "none"),
        plan.plugin("tests/ticking.so", files("ticking.c")),
        plan.plugin("tests/catching.so", ["tests/embedding/catching.cc"], "none"),
    ]
    for cede in LINKINGS:
        built += [
            plan.program(f"tests/constructor-{cede}", files("constructor.c", "main.c"), cede),
            plan.plugin(f"tests/constructor-{cede}.so", files("constructor.c"), cede),
            plan.program(f"tests/late-host-{cede}", ["tests/embedding/late_host.c"], cede, "-rdynamic"),
            plan.program(f"tests/unwind-c-{cede}", files("unwind.c", "main.c"), cede),
            plan.program(f"tests/unwind-cxx-{cede}", files("unwind.cc", "main.c"), cede),
            plan.plugin(f"tests/unwind-cxx-{cede}.so", files("unwind.cc"), cede),
        ]
    return built


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(f"{message}\nUse the options above; ./configure.py --help explains them.")


def folder_name(text: str) -> str:
    if not text.strip() or "\n" in text:
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of a folder")
    return os.path.expanduser(text)  # the shell leaves the ~ of --prefix=~/x alone


def parse_options() -> argparse.Namespace:
    parser = Parser(description=__doc__)
    parser.add_argument("--prefix", metavar="DIR", type=folder_name, default="/usr/local",
                        help="where `ninja install` puts cede (default: %(default)s)")
    parser.add_argument("--libdir", metavar="DIR", type=folder_name, default="lib",
                        help="the libraries' folder, below the prefix (default: %(default)s)")
    parser.add_argument("--cc", help="the C compiler (default: cc, or TRIPLET-gcc)")
    parser.add_argument("--cxx", help="the C++ compiler, for tests (default: c++, or TRIPLET-g++)")
    parser.add_argument("--cross", metavar="TRIPLET", help="cross-build, for aarch64-linux-gnu for example")
    parser.add_argument("--build-dir", metavar="DIR", type=folder_name,
                        help="build in DIR, and write DIR/build.ninja for `ninja -f`")
    parser.add_argument("--debug", action="store_true", help="check the runtime's own invariants as it runs")
    parser.add_argument("--race-seed", metavar="N", type=int, help="for tests: dawdle at the scheduler's race points")
    parser.add_argument("--sanitize", type=str.lower, choices=["address", "thread", "undefined"],
                        help="build with this sanitizer")
    parser.add_argument("--werror", action="store_true", help="make warnings errors")
    options = parser.parse_args()
    if options.cross and not options.cross.startswith(("x86_64-", "aarch64-")):
        parser.error("--cross must name one of cede's two CPUs: aarch64-linux-gnu or x86_64-linux-gnu")
    options.prefix = os.path.abspath(options.prefix)
    libdir = Path(os.path.abspath(Path(options.prefix, options.libdir)))
    if not libdir.is_relative_to(options.prefix):
        parser.error(f"--libdir must be below the prefix, {options.prefix}, as lib64 is")
    options.libdir = str(libdir.relative_to(options.prefix))
    return options


def check_system(variables: dict[str, str]) -> None:
    """Exits if cede cannot be built here. The script says why, and what to do."""
    if os.name != "posix":
        sys.exit("cede cannot be built: it needs Linux.\nBuild it in a Linux virtual machine or container.")
    command = shlex.join([PREFLIGHT, variables["tool_prefix"], SYSTEM_LIBS])
    if subprocess.run(f"{command} {variables['cc']}", shell=True, cwd=ROOT).returncode != 0:
        sys.exit(1)


def install_options(options: argparse.Namespace) -> str:
    words = [f"--build-dir={options.build_dir or 'build'}", f"--prefix={options.prefix}", f"--libdir={options.libdir}"]
    return shlex.join(words).replace("$", "$$")


def main() -> None:
    options = parse_options()
    flags = ["-O2 -g -Wall -Wextra -pthread -D_GNU_SOURCE -I. -Icore/include"]
    if options.debug:
        flags.append("-DCEDE_CHECKED")
    if options.race_seed is not None:
        flags.append(f"-DCEDE_RACE_SEED={options.race_seed % 2**32}")
    if options.sanitize:
        flags.append(f"-fsanitize={options.sanitize} -fno-sanitize-recover=all")
    if options.werror:
        flags.append("-Werror")

    plan = Plan()
    default = plan_libraries(plan) + plan_tools(plan)
    plan.section("Examples that use other libraries")
    tests = [plan_example(plan, name) for name in EXAMPLE_LIBS]
    tests += plan_database_examples(plan, wanted=not options.cross and not options.sanitize)
    # It measures the process's own heap and threads, which a sanitizer or an emulator would blur.
    tests += plan_cancellation(plan, wanted=not options.cross and not options.sanitize)
    tests += plan_tests(plan) + plan_suites(plan) + plan_embedding(plan)
    bench = plan_bench(plan)
    plan.section("Named targets")
    plan.build("all", "phony", default)
    plan.build("install", "install", ["$builddir/libcede.a", "$builddir/libcede.so", "$builddir/cede-stress"])
    plan.build("uninstall", "install", [])
    plan.build("bench", "phony", bench)
    plan.build("tests", "phony", ["all"] + tests)

    variables = {
        "builddir": (options.build_dir or "build").replace("$", "$$").replace(" ", "$ ").replace(":", "$:"),
        "cc": options.cc or (f"{options.cross}-gcc" if options.cross else "cc"),
        "cxx": options.cxx or (f"{options.cross}-g++" if options.cross else "c++"),
        "tool_prefix": f"{options.cross}-" if options.cross else "",
        "linker": "$cc",
        "flags": " ".join(flags),
        # TSan cannot follow the asymmetric fences, so the library tells it of the order, as it does for users.
        "library_flags": LIBRARY_FLAGS + (" -fno-sanitize=thread" if options.sanitize == "thread" else ""),
        "system_libs": SYSTEM_LIBS,
        "user_flags": USER_FLAGS,
        "install_options": install_options(options),
    }
    check_system(variables)
    header = [f"# Written by `{shlex.join(['./configure.py'] + sys.argv[1:])}`. Edit that, not this.", ""]
    header += [f"{name} = {value}" for name, value in variables.items()]
    folder = ROOT / (options.build_dir or "")
    text = "\n".join(header + ["", RULES.rstrip()] + plan.lines + ["default all", ""])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "build.ninja").write_text(text)
    except OSError as error:
        sys.exit(f"cannot write {error.filename}: {error.strerror}.\nName another folder with --build-dir.")


if __name__ == "__main__":
    main()
