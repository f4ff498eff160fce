/* Running as on an older kernel, or under a container's filter. The tests use this too. */
#ifndef CEDE_BENCH_WITHOUT_H
#define CEDE_BENCH_WITHOUT_H

#include <linux/seccomp.h>
#include <stdint.h>
#include <sys/syscall.h>

/* Newer than the system's headers may be. */
enum { ADVISE_POPULATE_WRITE = 23, ADVISE_GUARD_INSTALL = 102, WRITE_WITHOUT_SIGPIPE = 0x100 };

#define ANY_ARGUMENTS (-1)

/* Has seccomp take `action` on the system call when argument number `argument`, counted from 0, has this value; or
 * always, for ANY_ARGUMENTS. Returns what seccomp does. */
long filter_system_call(int number, int argument, uint32_t value, uint32_t action, unsigned flags);

/* If the arguments begin with `--without FEATURE`, has the kernel refuse that optional feature, or "all" of them, to
 * this process and to every one that it starts; and runs the program again with the arguments that follow. */
void heed_option_without(int argc, char **argv);

#endif
