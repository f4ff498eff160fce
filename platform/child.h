/* Child processes. The rules of platform.h hold. */
#pragma once

#include <sys/types.h>

/* Reaps the child if it has ended, and gives waitpid's status unless `status` is null. -EAGAIN if it has not ended. */
int os_child_reap(pid_t pid, int *status);

/* An fd that becomes readable when the process ends. Old kernels, gVisor and some containers' filters refuse. */
int os_child_open(pid_t pid);
