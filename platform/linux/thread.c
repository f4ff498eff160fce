#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/linux/syscall.h"

int os_thread_start(void *(*fn)(void *), void *arg, size_t stack_size)
{
    int saved_errno = errno;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, stack_size);
    signal_mask mask = os_signals_set(SIGNALS_ALL);
    pthread_t thread;
    int error = pthread_create(&thread, &attributes, fn, arg);
    os_signals_set(mask);
    pthread_attr_destroy(&attributes);
    errno = saved_errno;
    return -error;
}

int os_thread_id(void)
{
    return (int)SYSCALL(SYS_gettid);
}

void os_thread_name(const char *name)
{
    SYSCALL(SYS_prctl, PR_SET_NAME, name);
}

void os_thread_make_prompt(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {0};
    if (system_calls_are_filtered()) return;
    if (SYSCALL(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 || attributes.policy != SCHED_OTHER)
        return;
    attributes.runtime = 100000; /* the shortest slice there is; a thread with a shorter one preempts on waking */
    SYSCALL(SYS_sched_setattr, 0, &attributes, 0);
}

bool os_thread_has_children(void)
{
    siginfo_t info;
    return SYSCALL(SYS_waitid, P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WNOTHREAD | __WALL, NULL) == 0;
}

void os_thread_keep_only_fds(const int *fds, size_t count)
{
    for (unsigned first = 0;;) {
        unsigned kept = INT32_MAX; /* gVisor refuses more */
        for (size_t i = 0; i < count; i++)
            if ((unsigned)fds[i] >= first && (unsigned)fds[i] < kept) kept = (unsigned)fds[i];
        if (kept > first && SYSCALL(SYS_close_range, first, kept - 1, CLOSE_RANGE_UNSHARE) != 0) return;
        if (kept == INT32_MAX) return;
        first = kept + 1;
    }
}

int64_t os_thread_cpu_time(int tid)
{
    struct timespec time = {0};
    SYSCALL(SYS_clock_gettime, thread_cpu_clock(tid), &time);
    return from_timespec(time);
}

/* Reads the start of a thread's file in /proc into text, which the caller has zeroed. */
static long read_thread_file(int tid, const char *name, char *text, size_t size)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/self/task/%d/%s", tid, name);
    return read_start_of_file(path, text, size);
}

int os_thread_asleep(int tid)
{
    char text[64] = "";
    long length = read_thread_file(tid, "stat", text, sizeof text);
    const char *name_end = strrchr(text, ')');
    if (!name_end) return length < 0 ? (int)length : -EIO;
    return name_end[2] == 'S' || name_end[2] == 'D';
}

struct sleeping_place os_thread_place(int tid)
{
    /* "running", or the call's number, any arguments, the stack pointer and the program counter. */
    char text[256] = "", *rest;
    struct sleeping_place place = {.is_withheld = read_thread_file(tid, "syscall", text, sizeof text) == -EACCES};
    bool in_futex = strtol(text, &rest, 10) == SYS_futex;
    for (bool first = true; *rest == ' '; first = false) {
        place.sp = place.pc;
        place.pc = strtoul(rest + 1, &rest, 16);
        if (first && in_futex) place.futex = place.pc;
    }
    return place;
}

bool os_thread_may_be_on_futex(int tid)
{
    /* "0" for a thread that runs, and for some time after it has gone to sleep. */
    char function[64] = "";
    read_thread_file(tid, "wchan", function, sizeof function);
    return strstr(function, "futex") || strcmp(function, "0") == 0;
}

int os_thread_count(void)
{
    struct stat status = {.st_nlink = 2};
    SYSCALL(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &status, 0);
    return (int)status.st_nlink - 2;
}

/* An eventfd takes a word from any address and gives it back. A filter may kill for process_vm_readv. */
uint64_t os_read_word(uintptr_t address)
{
    uint64_t word = 0;
    long fd = SYSCALL(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0) return 0;
    if (SYSCALL(SYS_write, fd, address, sizeof word) > 0) SYSCALL(SYS_read, fd, &word, sizeof word);
    os_close((int)fd);
    return word;
}
