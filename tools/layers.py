"""Checks that the folders use each other in one direction only: by their includes, and by their objects' symbols."""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

# Each may use itself and those before it.
LIBRARY = ("platform", "core/base", "core/stack", "core/sched", "preempt", "core/sync", "core/io", "core/diag")
PUBLIC = "core/include"
FOLDERS = (PUBLIC, *LIBRARY, "tools")

# The one way back up: core/sched/ may use those symbols of preempt/ that this header declares.
PREEMPTION = "core/sched/preemption.h"

COMPILED = {".c", ".cc", ".S"}
SUFFIXES = COMPILED | {".h", ".hpp", ".inc"}
INCLUDE = re.compile(r'\s*[#.]\s*include\s*["<]([^">]+)[">]')
COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
ATTRIBUTE = re.compile(r"__attribute__\(\(.*?\)\)+")
DECLARATION = re.compile(r"^(?!static|typedef)\w[^;{(\[]*\b(\w+)(?:[(\[][^;{]*)?;", re.MULTILINE)
UNDEFINED = {"U", "v", "w"}
WEAK = {"V", "W"}


def folder_of(path: str) -> str | None:
    return next((folder for folder in FOLDERS if path.startswith(folder + "/")), None)


def usable_by(folder: str) -> tuple[str, ...]:
    below = LIBRARY[:LIBRARY.index(folder)] if folder in LIBRARY else ()
    return tuple(dict.fromkeys((PUBLIC, *below, folder)))


def rule_of(folder: str) -> str:
    return f"{folder}/ may use only " + ", ".join(f"{usable}/" for usable in usable_by(folder))


def find_sources(root: Path) -> list[str]:
    tops = {folder.partition("/")[0] for folder in FOLDERS}
    return sorted(str(path.relative_to(root)) for top in tops for path in (root / top).rglob("*")
                  if path.suffix in SUFFIXES)


def layout_faults(sources: list[str]) -> Iterator[str]:
    yield from (f"{source}: is in none of the layers" for source in sources if not folder_of(source))
    found = set(map(folder_of, sources))
    yield from (f"{folder}/: there are no sources to check" for folder in FOLDERS if folder not in found)


def included_file(root: Path, source: str, name: str) -> str | None:
    """The path below the root that the compiler would find; None for a header of the system's."""
    for folder in ((root / source).parent, root, root / PUBLIC):
        if (folder / name).is_file():
            return os.path.relpath((folder / name).resolve(), root)
    return None


def include_faults(root: Path, folders: dict[str, str]) -> Iterator[str]:
    for source, folder in folders.items():
        for number, line in enumerate((root / source).read_text(encoding="utf-8").splitlines(), 1):
            match = INCLUDE.match(line)
            target = included_file(root, source, match[1]) if match else None
            if target and folder_of(target) not in usable_by(folder):
                yield f"{source}:{number}: includes {target}, but {rule_of(folder)}"


def declared_in(*headers: Path) -> set[str]:
    text = "\n".join(header.read_text(encoding="utf-8") for header in headers)
    return set(DECLARATION.findall(ATTRIBUTE.sub("", COMMENT.sub("", text))))


def read_symbols(path: Path) -> tuple[set[str], set[str]]:
    """What an object defines, and what it needs. A weak definition stands in for one of libc's, and is left out."""
    result = subprocess.run(["nm", "--portability", "--extern-only", path], capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"nm failed: {result.stderr.strip()}")
    kinds = {name: kind for name, kind, *_ in map(str.split, result.stdout.splitlines())}
    needed = {name for name, kind in kinds.items() if kind in UNDEFINED}
    return {name for name, kind in kinds.items() if kind not in UNDEFINED | WEAK}, needed


def symbol_faults(root: Path, folders: dict[str, str], build: Path) -> Iterator[str]:
    """It goes by the sources, since a build folder keeps the objects of those that have moved."""
    definers: dict[str, str] = {}
    needs: dict[str, set[str]] = {}
    tools_own: set[str] = set()  # the library's internal names are local to it, so a tool may have the same ones
    for source, folder in folders.items():
        if Path(source).suffix not in COMPILED:
            continue
        path = build / "obj" / f"{source}.o"
        is_in_library = folder in LIBRARY and "/testing/" not in source
        if path.is_file():
            defined, needs[source] = read_symbols(path)
            if is_in_library:
                definers.update(dict.fromkeys(defined, source))
            elif folder == "tools":
                tools_own |= defined
        elif is_in_library:
            yield f"{source}: there is no {path}; build the library first"

    public, preemption = declared_in(*(root / PUBLIC).glob("*.h")), declared_in(root / PREEMPTION)
    for source, needed in needs.items():
        user = folders[source]
        for name in sorted(needed & definers.keys()):
            owner = folders[definers[name]]
            fault = f"{source}: uses {name} of {definers[name]}, but"
            if user == "tools":
                if name not in public and name not in tools_own:
                    yield f"{fault} no header in {PUBLIC}/ declares it"
            elif (user, owner) == ("core/sched", "preempt"):
                if name not in preemption:
                    yield f"{fault} {PREEMPTION} does not declare it"
            elif owner not in usable_by(user):
                yield f"{fault} {rule_of(user)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build_dir", type=Path, help="a folder in which the library has been built")
    parser.add_argument("--root", type=Path, default=Path(__file__).resolve().parents[1], help="the tree to check")
    options = parser.parse_args()
    root = options.root.resolve()
    sources = find_sources(root)
    folders = {source: folder for source in sources if (folder := folder_of(source))}
    faults = list(layout_faults(sources))
    faults = faults or [*include_faults(root, folders), *symbol_faults(root, folders, options.build_dir)]
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
