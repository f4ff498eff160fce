"""Reads cede.h, which is the reference and holds the version."""

import re
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PATH = ROOT / "core/include/cede.h"
INLINE_PATH = PATH.with_name("cede_inline.h")
TEXT = PATH.read_text(encoding="utf-8")

VERSION = ".".join(re.findall(r"^#define CEDE_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)$", TEXT, re.MULTILINE))

# A comment at the margin, if there is one, and the declarations up to the next such comment or blank line.
ENTRY = re.compile(r"^(?=.)(?:/\*(?P<comment>(?s:.*?))\*/\n)?(?P<code>(?:(?!/\*).+\n|\n(?= ))*)", re.MULTILINE)
HEADING = re.compile(r" ---- (?P<title>.+?) ----(?P<introduction>.*)", re.DOTALL)
CALL = re.compile(r"^CEDE_API [^(]*?(\w+)\(", re.MULTILINE)


@dataclass
class Entry:
    comment: str
    code: str

    @property
    def calls(self) -> list[str]:
        return CALL.findall(self.code)


@dataclass
class Section:
    title: str
    introduction: str
    entries: list[Entry] = field(default_factory=list)

    @property
    def calls(self) -> list[str]:
        return [call for entry in self.entries for call in entry.calls]


def without_margin(comment: str) -> str:
    return re.sub(r"^ \*( |$)", "", comment, flags=re.MULTILINE).strip()


def opening_comment() -> str:
    return without_margin(TEXT[len("/*"):TEXT.index("*/")])


def sections() -> list[Section]:
    found: list[Section] = []
    for match in ENTRY.finditer(TEXT[TEXT.index("/* ---- "):TEXT.rindex("#ifdef __cplusplus")]):
        comment = match["comment"] or ""
        if heading := HEADING.match(comment):
            found.append(Section(heading["title"], without_margin(heading["introduction"])))
            comment = ""
        entry = Entry(without_margin(comment), match["code"].rstrip())
        if entry.calls and not entry.comment:
            raise SystemExit(f"{PATH}: {entry.calls[0]} needs a comment, for its manual page")
        if entry.comment or entry.code:
            found[-1].entries.append(entry)
    return [section for section in found if section.entries]
