/* Programs that run while the case goes on. They are in the case's process group, which the runner ends. */
#pragma once

#include "tests/io_support.h"

#define CHECKING_THREAD_STATE "CEDE_DEBUG=checkthreadstate=1"

struct background {
    pid_t pid;
    int output;                     /* a pipe from its stdout */
    char address[CEDE_ADDRESS_MAX]; /* of an example server */
};

/* Starts argv[0] as child_exec does. Its stderr is this process's, or goes to `output` too. */
struct background background_start(const char *const *argv, bool with_stderr);

/* Likewise for an example server, and waits for its line "listening on 127.0.0.1:PORT". */
struct background background_serve(const char *const *argv, bool with_stderr);

/* Reads its output to the end, and waits for it. The text is in `out`, until the next call. */
struct child background_finish(const struct background *program);
