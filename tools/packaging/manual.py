"""Makes the manual pages from cede.h: cede(7), a page for each of its sections, and a link to that for each call."""

import re
import textwrap

import header

# What fits beside the indent on an 80-column terminal.
CODE_WIDTH = 70


def escape(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    text = re.sub(r"[^\x00-\x7f]", lambda match: rf"\[u{ord(match[0]):04X}]", text)
    return re.sub(r"^\.", r"\\&.", text, flags=re.MULTILINE)


def sentences(text: str) -> str:
    text = re.sub(r"`(.+?)`", r"\\fI\1\\fP", escape(" ".join(text.split())))
    return re.sub(r"\b(cede_\w+|CEDE_\w+)", r"\\fB\1\\fP", text)


def prose(comment: str) -> list[str]:
    lines = []
    for paragraph in filter(None, comment.split("\n\n")):
        lead, *items = re.split(r"\n +- ", paragraph)
        lines += [".PP", sentences(lead)]
        for item in items:
            lines += [r".IP \(bu 2", sentences(item)]
    return lines


def fold(line: str) -> list[str]:
    """Breaks a line of a struct that is too long, with its comment moved above it."""
    if len(line) <= CODE_WIDTH:
        return [line]
    indent = line[:len(line) - len(line.lstrip())]
    code, opening, comment = line.strip().partition("/*")
    return [folded for part in (opening + comment, code)
            for folded in textwrap.wrap(part, CODE_WIDTH, initial_indent=indent, subsequent_indent=indent + "   ",
                                        break_on_hyphens=False)]


def listing(code: str) -> list[str]:
    code = re.sub(r"/\*.*?\*/", lambda match: re.sub(r"\n +\*(?!/)|\n +(?= )", "", match[0]), code, flags=re.DOTALL)
    lines = [escape(part) for line in code.splitlines() for part in fold(line)]
    return [".PP", ".EX", *lines, ".EE", ".nh"]  # .EE turns hyphenation back on


def describe(entry: header.Entry) -> list[str]:
    if entry.calls:
        prototype = " ".join(entry.code.replace("CEDE_API ", "").split())
        lines = [".PP", rf"\fB{escape(prototype)}\fP"]
    else:
        lines = listing(entry.code)
    return lines + ([".RS 4", *prose(entry.comment)[1:], ".RE"] if entry.comment else [])


def page(title: str, number: int, names: list[str], summary: str, description: list[str], see_also: str) -> str:
    return "\n".join([
        f'.TH {title.upper()} {number} "" "cede {header.VERSION}" "cede manual"', ".nh", ".ad l",
        ".SH NAME", rf"{', '.join(names)} \- {escape(summary)}",
        ".SH SYNOPSIS", ".B #include <cede.h>", ".PP", sentences("Build with `pkg-config --cflags --libs cede`."),
        ".SH DESCRIPTION", *description,
        ".SH SEE ALSO", see_also, ""])


def describe_section(section: header.Section) -> list[str]:
    return prose(section.introduction) + [line for entry in section.entries for line in describe(entry)]


def overview(sections: list[header.Section]) -> str:
    first_line, rules = header.opening_comment().split("\n\n", 1)
    description = prose(rules)
    for section in sections:
        description.append(f".SS {escape(section.title)}")
        description += [", ".join(rf"\fB{call}\fP(3)" for call in section.calls)] if section.calls \
            else describe_section(section)
    summary = first_line.removeprefix("cede: ").partition(". ")[0]
    return page("cede", 7, ["cede"], summary, description, ".BR pthreads (7)")


def pages() -> dict[str, str]:
    """The text of each page, by its path below the manual's root."""
    sections = header.sections()
    made = {"man7/cede.7": overview(sections)}
    for section in sections:
        if section.calls:
            first, *others = section.calls
            path = f"man3/{first}.3"
            made[path] = page(first, 3, section.calls, f"cede: {section.title.lower()}", describe_section(section),
                              ".BR cede (7),\nfor the rules that every call follows.")
            made |= {f"man3/{call}.3": f".so {path}\n" for call in others}
    return made
