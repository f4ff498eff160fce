#!/usr/bin/env python3
"""Writes build.ninja. With no options it rewrites the committed one; run it after adding or removing a source file."""

import argparse
import shlex
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent

# libgcc_s must come first: Debian's libunwind also exports _Unwind_*, and would break C++ exceptions and pthread_exit.
SYSTEM_LIBS = "-Wl,--push-state,--no-as-needed -lgcc_s -Wl,--pop-state -lunwind -pthread"

# No shadow-stack claim in the ELF notes: a context switch would break it.
LIBRARY_FLAGS = "-fPIC -fvisibility=hidden -fno-plt -fcf-protection=none -fno-stack-protector -DCEDE_KEEP_ERRNO"

RULES = """\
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
  command = $cc -r -nostdlib $in -o $out && objcopy --localize-hidden $out
  description = COMBINE $out

rule archive
  command = rm -f $out && ar crs $out $in
  description = AR $out

rule link
  command = $linker $flags $in $extra $system_libs -o $out
  description = LINK $out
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

    def build(self, output: str, rule: str, inputs: list[str], **variables: str) -> str:
        self.lines.append(f"build {output}: {rule} " + " $\n    ".join(inputs))
        self.lines += [f"  {name} = {value}" for name, value in variables.items() if value]
        return output

    def objects(self, files: list[str], extra: str = "") -> list[str]:
        for file in sorted(set(files) - self.compiled):
            self.build(f"$builddir/obj/{file}.o", "cxx" if file.endswith(".cc") else "cc", [file], extra=extra)
        self.compiled.update(files)
        return [f"$builddir/obj/{file}.o" for file in files]

    def program(self, name: str, files: list[str], cede: str = "static", libs: str = "") -> str:
        """`cede` says how the program links the library: "static", "shared" or "none"."""
        library = {"static": ["$builddir/libcede.a"], "shared": ["$builddir/libcede.so"], "none": []}[cede]
        if cede == "shared":
            libs += " -Wl,-rpath,'$$ORIGIN/..'"
        linker = "$cxx" if any(file.endswith(".cc") for file in files) else ""
        return self.build(f"$builddir/{name}", "link", self.objects(files) + library, extra=libs.strip(), linker=linker)


def plan_libraries(plan: Plan) -> list[str]:
    plan.section("The libraries")
    files = sources("core/**/*.c", "preempt/*.c", "platform/*/*.[cS]")
    combined = plan.build("$builddir/obj/cede.o", "combine", plan.objects(files, "$library_flags"))
    shared_flags = "-shared -Wl,-soname,libcede.so,-z,now,-z,nodelete,-z,defs,-Bsymbolic-functions"
    return [
        plan.build("$builddir/libcede.a", "archive", [combined]),
        plan.build("$builddir/libcede.so", "link", [combined], extra=shared_flags),
    ]


def plan_tools(plan: Plan) -> list[str]:
    plan.section("Examples and the stress tool")
    examples = [plan.program(f"examples/{Path(file).stem}", [file]) for file in sources("tools/examples/*.c")]
    return examples + [plan.program("cede-stress", sources("tools/stress/*.c", "tools/common/*.c"), libs="-lm")]


def plan_bench(plan: Plan) -> list[str]:
    plan.section("The benchmark")
    common = sources("tools/bench/*.c", "tools/common/*.c")
    on_cede = sources("tools/bench/cede/*.c") + common
    return [
        plan.program("bench/cede-static", on_cede, libs="-lm"),
        plan.program("bench/cede-shared", on_cede, cede="shared", libs="-lm"),
        plan.program("bench/pthreads", sources("tools/bench/pthreads/*.c") + common, cede="none", libs="-lm"),
    ]


def plan_tests(plan: Plan) -> list[str]:
    plan.section("Tests")
    files = sources("tests/*.c", "tests/*.cc", "platform/*/testing/*.[cS]")
    # Parts that are tested alone, through their internal headers.
    files += sources("platform/linux/cgroup.c")
    return [plan.program("tests/cede-tests", files, libs="-lcmocka -lm")]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cc", default="cc", help="the C compiler (default: %(default)s)")
    parser.add_argument("--cxx", default="c++", help="the C++ compiler, for tests (default: %(default)s)")
    parser.add_argument("--build-dir", metavar="DIR", help="build in DIR, and write DIR/build.ninja for `ninja -f`")
    parser.add_argument("--debug", action="store_true", help="check the runtime's own invariants as it runs")
    parser.add_argument("--sanitize", choices=["undefined"], help="build with this sanitizer")
    parser.add_argument("--werror", action="store_true", help="make warnings errors")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    flags = ["-O2 -g -Wall -Wextra -pthread -D_GNU_SOURCE -I. -Icore/include"]
    if options.debug:
        flags.append("-DCEDE_CHECKED")
    if options.sanitize:
        flags.append(f"-fsanitize={options.sanitize} -fno-sanitize-recover=all")
    if options.werror:
        flags.append("-Werror")

    plan = Plan()
    default = plan_libraries(plan) + plan_tools(plan)
    bench, tests = plan_bench(plan), plan_tests(plan)
    plan.section("Named targets")
    plan.build("all", "phony", default)
    plan.build("bench", "phony", bench)
    plan.build("tests", "phony", ["all"] + tests)

    variables = {
        "builddir": (options.build_dir or "build").replace("$", "$$").replace(" ", "$ ").replace(":", "$:"),
        "cc": options.cc,
        "cxx": options.cxx,
        "linker": "$cc",
        "flags": " ".join(flags),
        "library_flags": LIBRARY_FLAGS,
        "system_libs": SYSTEM_LIBS,
    }
    header = [f"# Written by `{shlex.join(['./configure.py'] + sys.argv[1:])}`. Edit that, not this.", ""]
    header += [f"{name} = {value}" for name, value in variables.items()]
    folder = ROOT / (options.build_dir or "")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "build.ninja").write_text("\n".join(header + ["", RULES.rstrip()] + plan.lines + ["default all", ""]))


if __name__ == "__main__":
    main()
