/* Runs a function or a program in a child process, with a time limit, and captures what it prints. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

struct child_options {
    const char *env; /* "NAME=value NAME=value", added to this process's; a value may hold spaces */
    double seconds;  /* the time limit, at which the child is killed; 0 for 20 */
    bool own_group;  /* for the runner: the child leads a process group, all of which ends with it */
};

/* The texts last until child_free, which a short test need not call. */
struct child {
    int exit_code; /* -1 if a signal ended it */
    int signal;    /* 0 if it exited; SIGKILL at the time limit */
    bool timed_out;
    int64_t elapsed_ns;
    int64_t cpu_ns;
    char *out;
    char *err;
};

/* Forks, calls fn(arg) and exits with 0. The child can use cede only if this process has not yet done so. */
struct child child_call(void (*fn)(void *), void *arg, struct child_options options);

/* Runs argv[0], a path or a name on PATH. argv ends with a null. A path from test_built runs under any emulator. */
struct child child_exec(const char *const *argv, struct child_options options);

/* Likewise, but in place of this process. */
__attribute__((noreturn)) void child_become(const char *const *argv);

/* Starts the program with these fds as its stdout and stderr, and does not wait. */
pid_t child_start(const char *const *argv, int out, int error);

/* As child_exec, but with no fork, during which a running task would block in a page fault and so lose its P. */
struct child child_spawn(const char *const *argv);

void child_free(struct child *child);

/* Kills the process group of the own_group child that is running, if any. Async-signal-safe. */
void child_kill_group(void);

#ifdef __cplusplus
}
#endif
