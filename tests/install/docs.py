"""Checks the fenced C and C++ in README.md and docs/. Usage: docs.py COMPILER-FLAG...

A block with `main` must compile and link as it stands. One that defines other functions must compile after a few
includes. In a block of bare statements, as in the others, every cede name must be one of cede.h's.
A block of C++ has its own includes. A program with "output: LINE" in comments is run, and must print those lines."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^ *```(c|cpp)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
NAME = re.compile(r"\b(?:cede|CEDE)_\w+")
COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|"(?:\\.|[^"\\])*"', re.DOTALL)
FUNCTION = re.compile(r"^(?!if|for|while|switch)\w[^\n;=]*\)\s*\{", re.MULTILINE)
OUTPUT = re.compile(r"(?:/\*|//) output: (.*?)(?: \*/)?$", re.MULTILINE)
COMPILERS = {"c": ["gcc", "-std=gnu11", "-x", "c"], "cpp": ["g++", "-std=c++17", "-x", "c++"]}
INCLUDES = "".join(f"#include <{name}.h>\n" for name in ("cede", "pthread", "stdio", "stdlib", "string", "unistd"))


def wrong_output(code: str, place: str, program: str) -> str:
    if not (expected := OUTPUT.findall(code)):
        return ""
    result = subprocess.run([program], capture_output=True, text=True, timeout=30)
    is_right = result.returncode == 0 and result.stdout.splitlines() == expected
    return "" if is_right else f"{place}: exits with {result.returncode} and prints\n{result.stdout}{result.stderr}"


def complaint(language: str, code: str, place: str, flags: list[str], output: str) -> str:
    """What is wrong with a block; empty if nothing is."""
    known = NAME.findall((ROOT / "core/include/cede.h").read_text())
    if unknown := set(NAME.findall(COMMENT_OR_STRING.sub("", code))) - set(known):
        return f"{place}: cede.h has no {', '.join(sorted(unknown))}\n"
    file, line = place.split(":")
    source = f'#line {line} "{file}"\n{code}'
    if re.search(r"\bmain\(", code):
        mode = ["-o", output]
    elif language == "cpp":
        mode = ["-fsyntax-only"]
    elif FUNCTION.search(code):
        mode, source = ["-fsyntax-only", "-Wno-unused"], INCLUDES + source
    else:
        return ""
    result = subprocess.run([*COMPILERS[language], "-Wall", "-Werror", "-", "-x", "none", *mode, *flags],
                            input=source, capture_output=True, text=True, cwd=ROOT)
    return f"{place}: does not build\n{result.stderr}" if result.returncode != 0 else wrong_output(code, place, output)


def main() -> None:
    blocks: dict[str, tuple[str, str]] = {}
    for page in sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")]):
        text = page.read_text()
        for block in BLOCK.finditer(text):
            line = text.count("\n", 0, block.start(2)) + 1
            blocks[f"{page.relative_to(ROOT)}:{line}"] = block[1], block[2]
    if not blocks:
        sys.exit("the docs have no C blocks")
    with tempfile.TemporaryDirectory() as scratch:
        complaints = "".join(complaint(language, code, place, sys.argv[1:], f"{scratch}/a.out")
                             for place, (language, code) in blocks.items())
    if complaints:
        sys.exit(complaints.rstrip())
    print(f"{len(blocks)} blocks of code are right")


if __name__ == "__main__":
    main()
