"""Checks that the folders include each other in one direction only. Usage: layers.py [ROOT]"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What the files of each folder may include. core/ reaches preempt/ through its own hooks.h.
ALLOWED = {
    "platform": ("platform/",),
    "core": ("core/", "platform/"),
    "preempt": ("preempt/", "core/", "platform/"),
    "tools": ("tools/", "core/include/cede.h"),
}

SUFFIXES = {".c", ".cc", ".h", ".S", ".inc"}
INCLUDE = re.compile(r'\s*[#.]\s*include\s*["<]([^">]+)[">]')


def included_file(root: Path, source: Path, name: str) -> str | None:
    """The path below the root that the compiler would find; None for a header of the system's."""
    for folder in (source.parent, root, root / "core/include"):
        if (folder / name).is_file():
            return os.path.relpath((folder / name).resolve(), root)
    return None


def faults_of(root: Path, layer: str) -> Iterator[str]:
    sources = sorted(path for path in (root / layer).rglob("*") if path.suffix in SUFFIXES)
    if not sources:
        yield f"{root / layer}: there are no sources to check"
    for source in sources:
        for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), 1):
            match = INCLUDE.match(line)
            target = included_file(root, source, match[1]) if match else None
            if target and not target.startswith(ALLOWED[layer]):
                yield (f"{source.relative_to(root)}:{number}: includes {target}, "
                       f"but {layer}/ may include only {', '.join(ALLOWED[layer])}")


def main() -> None:
    root = Path(sys.argv[1]).resolve() if len(sys.argv) > 1 else Path(__file__).resolve().parents[1]
    faults = [fault for layer in ALLOWED for fault in faults_of(root, layer)]
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
