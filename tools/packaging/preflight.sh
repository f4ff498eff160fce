#!/bin/sh
# Says what to do if cede cannot be built here, before a compiler error says it obscurely.
# configure.py runs it, and so does ninja ahead of the first compilation.
# Usage: preflight.sh TOOL_PREFIX SYSTEM_LIBS COMPILER...
set -eu
tool_prefix=$1 system_libs=$2
shift 2
cross=${tool_prefix:+-${tool_prefix%-}}

stop() {
    printf 'cede cannot be built: %s.\n%s\n' "$1" "$2" >&2
    exit 1
}

lacks() { stop "$1" "Install $2 (Debian, Ubuntu) or $3 (Fedora), for the target's CPU, and try again.${4:+ $4}"; }

command -v "$1" >/dev/null ||
    lacks "there is no C compiler '$1'" "gcc$cross" "gcc$cross" "Or name another: ./configure.py --cc=clang"
macros=$("$@" -dM -E -x c /dev/null) ||
    stop "'$*' does not work as a C compiler" "Name gcc or clang: ./configure.py --cc=gcc"

defines() { printf '%s\n' "$macros" | grep -Eq "^#define ($1) "; }

defines __linux__ ||
    stop "it needs Linux, and '$*' builds for another system" "Build it in a Linux virtual machine or container."
{ defines '__x86_64__|__AARCH64EL__' && defines __LP64__; } ||
    stop "it needs x86-64 or AArch64, and '$*' builds for another CPU" \
        "Use a 64-bit compiler for one of them, or cross-build: ./configure.py --cross=aarch64-linux-gnu"

macros=$(echo '#include <stdio.h>' | "$@" -dM -E -x c - 2>/dev/null) ||
    lacks "the C library's headers are missing" libc6-dev glibc-devel
glibc=$(printf '%s\n' "$macros" | sed -n 's/^#define __GLIBC_MINOR__ //p')
[ "${glibc:-0}" -ge 34 ] ||
    stop "it needs glibc 2.34 or later, and this C library is ${glibc:+glibc 2.}${glibc:-not glibc}" \
        "Build it on Debian 12, Ubuntu 22.04, RHEL 9 or later, or in a container of one."

for tool in objcopy ar; do
    command -v "$tool_prefix$tool" >/dev/null ||
        lacks "there is no $tool_prefix$tool" "binutils$cross" "binutils$cross"
done

macros=$(echo '#include <libunwind.h>' | "$@" -dM -E -x c - 2>/dev/null) ||
    lacks "libunwind's header is missing" libunwind-dev libunwind-devel
defines UNW_VERSION_MAJOR ||
    lacks "the libunwind.h here is LLVM's, which is another library" libunwind-dev libunwind-devel

program=$(mktemp)
trap 'rm -f "$program"' EXIT
# shellcheck disable=SC2086 # the libraries are several words
complaint=$(printf '%s\n' '#include <libunwind.h>' 'int main(void) { void *pc; return unw_backtrace(&pc, 1); }' |
    "$@" -x c - $system_libs -o "$program" 2>&1) ||
    lacks "a program does not link with libunwind and libgcc_s" libunwind-dev libunwind-devel "The linker said:
$complaint"
