"""Builds a source tarball of the last commit, and from that tarball a .deb for this machine."""

from __future__ import annotations

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import header
from install import MAJOR

NAME = f"cede-{header.VERSION}"

CONTROL = """\
Package: cede
Version: {version}
Architecture: {architecture}
Maintainer: {maintainer}
Installed-Size: {kilobytes}
Depends: {depends}
Recommends: libunwind-dev
Section: libdevel
Priority: optional
Description: many small tasks on a few threads, with preemption
 A C library that schedules tasks as Go's runtime does, and takes the CPU back
 from one that never yields. This package has the libraries, the headers, the
 manual and the tools. Linking the static library needs libunwind-dev.
"""


def run(*command: str | Path, cwd: Path = header.ROOT) -> str:
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{shlex.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")
    return result.stdout.strip()


def make_tarball(folder: Path) -> Path:
    tarball = folder / f"{NAME}.tar.gz"
    run("git", "archive", f"--prefix={NAME}/", "--output", tarball, "HEAD")
    return tarball


def install_into(stage: Path, source: Path) -> None:
    libdir = "lib/" + run("dpkg-architecture", "--query", "DEB_HOST_MULTIARCH")
    compiler = shlex.join(["cc", f"-ffile-prefix-map={source}={NAME}"])  # the scratch folder's name stays out
    run("./configure.py", "--prefix=/usr", f"--libdir={libdir}", f"--cc={compiler}", cwd=source)
    run("env", f"DESTDIR={stage}", "ninja", "install", cwd=source)
    shutil.copytree(source / "docs", stage / "usr/share/doc/cede")
    run("gzip", "-9nr", stage / "usr/share/man")


def dependencies(stage: Path, scratch: Path) -> str:
    (scratch / "debian").mkdir()
    (scratch / "debian/control").touch()  # dpkg-shlibdeps will not run without one
    binaries = [stage / "usr/bin/cede-stress", *stage.glob(f"usr/lib/*/libcede.so.{header.VERSION}")]
    return run("dpkg-shlibdeps", "-O", *binaries, cwd=scratch).removeprefix("shlibs:Depends=")


def make_deb(folder: Path, tarball: Path, scratch: Path) -> Path:
    stage = scratch / "stage"
    run("tar", "--no-same-permissions", "-xf", tarball, cwd=scratch)
    install_into(stage, scratch / NAME)
    files = {path.relative_to(stage): path.read_bytes()
             for path in sorted(stage.rglob("*")) if path.is_file() and not path.is_symlink()}
    architecture = run("dpkg", "--print-architecture")
    metadata = {
        "control": CONTROL.format(version=header.VERSION, architecture=architecture,
                                  maintainer=run("git", "log", "-1", "--format=%cn <%ce>"),
                                  kilobytes=sum(len(data) // 1024 + 1 for data in files.values()),
                                  depends=dependencies(stage, scratch)),
        "md5sums": "".join(f"{hashlib.md5(data).hexdigest()}  {path}\n" for path, data in files.items()),
        "shlibs": f"libcede {MAJOR} cede (>= {header.VERSION})\n",
        "triggers": "activate-noawait ldconfig\n",
    }
    (stage / "DEBIAN").mkdir()
    for name, text in metadata.items():
        (stage / "DEBIAN" / name).write_text(text, encoding="utf-8")
    deb = folder / f"cede_{header.VERSION}_{architecture}.deb"
    run("env", "SOURCE_DATE_EPOCH=" + run("git", "log", "-1", "--format=%ct"),
        "dpkg-deb", "--root-owner-group", "--build", stage, deb)
    return deb


def main() -> None:
    if not (header.ROOT / ".git").exists():
        sys.exit("Packages are made from a commit: run this in a git clone of cede.")
    if run("git", "status", "--porcelain", "--", header.PATH):
        sys.exit("cede.h, which holds the version, differs from the last commit: commit it first.")
    if run("git", "status", "--porcelain"):
        print("Changes that are not committed are left out of the packages.", file=sys.stderr)
    os.umask(0o022)
    folder = header.ROOT / "build/packages"
    folder.mkdir(parents=True, exist_ok=True)
    tarball = make_tarball(folder)
    print(tarball, flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        print(make_deb(folder, tarball, Path(scratch)))


if __name__ == "__main__":
    main()
