"""Does the work of `ninja install` and `ninja uninstall`, below $DESTDIR if that is set."""

import argparse
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Union

import header
import manual

MAJOR = header.VERSION.partition(".")[0]
SONAME = f"libcede.so.{MAJOR}"
ELF_MACHINE_OFFSET, EM_AARCH64 = 18, 183


@dataclass
class Link:
    target: str


# A file to copy, the text of one, or a symbolic link.
Content = Union[Path, str, Link]


def fill(template: str, **values: str) -> str:
    text = Path(__file__).with_name(f"{template}.in").read_text(encoding="utf-8")
    return re.sub(r"@(\w+)@", lambda match: values[match[1]], text)


def user_flags(options: argparse.Namespace) -> list[str]:
    """On AArch64, clang before 18 has no stack probes, and would warn of the flag."""
    library = Path(options.build_dir, SONAME)
    is_aarch64 = library.is_file() and library.read_bytes()[ELF_MACHINE_OFFSET] == EM_AARCH64
    return [*options.user_flags.split(), *(["-Wno-unused-command-line-argument"] if is_aarch64 else [])]


def pkg_config_file(options: argparse.Namespace, name: str, libs: str, private_libs: str) -> str:
    def escape(path: str) -> str:
        return re.sub(r"""[\s\\'"#]""", r"\\\g<0>", path)

    return fill("cede.pc", name=name, version=header.VERSION, prefix=escape(options.prefix),
                libdir=escape(options.libdir), user_flags=" ".join(user_flags(options)), libs=libs,
                private_libs=private_libs)


def contents(options: argparse.Namespace) -> dict[str, Content]:
    """Everything that is installed, by its path below the prefix."""
    built, lib, system_libs = Path(options.build_dir), options.libdir, options.system_libs
    library = f"libcede.so.{header.VERSION}"
    return {
        "bin/cede-stress": built / "cede-stress",
        "include/cede.h": header.PATH,
        "include/cede.hpp": header.PATH.with_name("cede.hpp"),
        "include/cede_inline.h": header.INLINE_PATH,
        "include/cede/errno.h": header.PATH.with_name("cede") / "errno.h",
        f"{lib}/libcede.a": built / "libcede.a",
        f"{lib}/{library}": built / SONAME,
        f"{lib}/{SONAME}": Link(library),
        f"{lib}/libcede.so": Link(SONAME),
        f"{lib}/pkgconfig/cede.pc": pkg_config_file(options, "cede", "-lcede", system_libs),
        # With `pkg-config --static cede` the linker would still choose the shared library.
        f"{lib}/pkgconfig/cede-static.pc": pkg_config_file(options, "cede-static", f"-l:libcede.a {system_libs}", ""),
        f"{lib}/cmake/cede/cede-config.cmake": fill(
            "cede-config.cmake", version=header.VERSION, soname=SONAME, system_libs=";".join(system_libs.split()),
            user_flags=";".join(user_flags(options)), libdir_to_include=os.path.relpath("include", lib)),
        f"{lib}/cmake/cede/cede-config-version.cmake": fill(
            "cede-config-version.cmake", version=header.VERSION, major=MAJOR),
        "share/cede/cede-gdb.py": header.ROOT / "tools/cede-gdb.py",
        **{f"share/man/{path}": text for path, text in manual.pages().items()},
    }


def place(path: Path, content: Content) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # writing over a library would crash the programs that have it mapped
    if isinstance(content, Link):
        path.symlink_to(content.target)
    elif isinstance(content, str):
        path.write_text(content, encoding="utf-8")
    else:
        path.write_bytes(content.read_bytes())
        path.chmod(0o755 if os.access(content, os.X_OK) else 0o644)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["install", "uninstall"])
    for name in ("--build-dir", "--prefix", "--libdir", "--system-libs", "--user-flags"):
        parser.add_argument(name, required=True)
    options = parser.parse_args()
    root = Path(os.path.expanduser(os.environ.get("DESTDIR", "")) + options.prefix)
    os.umask(0o022)
    try:
        for path, content in contents(options).items():
            if options.action == "install":
                place(root / path, content)
            else:
                (root / path).unlink(missing_ok=True)
    except OSError as error:
        sys.exit(f"cannot {options.action} cede: {error.filename}: {error.strerror}.\n"
                 f"Use `sudo ninja {options.action}`, or a folder of your own: ./configure.py --prefix=~/.local")
    print(f"cede {header.VERSION} is {options.action}ed: {root}")


if __name__ == "__main__":
    main()
