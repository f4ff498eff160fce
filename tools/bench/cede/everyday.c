/* Semaphores, parallel loops, child processes, signals and streams. */
#include <err.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/bench/parallel/loops.h"
#include "workloads.h"

void side_for(size_t n, range_fn *fn, void *arg, bool is_even)
{
    (void)is_even;
    MUST(cede_for(n, fn, arg));
}

enum { FREE_PERMITS = 10000000, HELD_PERMITS = 200000, HOLDERS = 8 };

static void take_and_give_back(void *sem)
{
    for (long i = 0; i < FREE_PERMITS; i++) {
        MUST(cede_sem_acquire(sem, CEDE_FOREVER));
        cede_sem_release(sem, 1);
    }
}

static void sem_free(void)
{
    time_tasks(1, take_and_give_back, &(cede_sem)CEDE_SEM_INIT(1), FREE_PERMITS);
}

static void hold_across_yields(void *sem)
{
    for (long i = 0; i < HELD_PERMITS; i++) {
        MUST(cede_sem_acquire(sem, CEDE_FOREVER));
        cede_yield();
        cede_sem_release(sem, 1);
    }
}

static void sem_yield(void)
{
    time_tasks(HOLDERS, hold_across_yields, &(cede_sem)CEDE_SEM_INIT(2), HELD_PERMITS);
}

enum { PARENTS = 8, CHILDREN_EACH = 100 };

static void run_children(void *unused)
{
    (void)unused;
    char *command[] = {"/bin/true", NULL};
    for (int i = 0; i < CHILDREN_EACH; i++) {
        pid_t pid;
        int status;
        must(-posix_spawn(&pid, command[0], NULL, NULL, command, environ), "posix_spawn");
        MUST(cede_wait_child(pid, &status, CEDE_FOREVER));
        if (status) errx(1, "%s ended with status %d", command[0], status);
    }
}

static void children(void)
{
    time_tasks(PARENTS, run_children, NULL, CHILDREN_EACH);
}

static void signals(void)
{
    enum { SIGNALS = 20000 };
    cede_chan *caught = must_exist(cede_signal_new(&(int){SIGUSR1}, 1), "cede_signal_new");
    pid_t self = getpid();
    int64_t start = measure_now();
    for (int i = 0; i < SIGNALS; i++) {
        if (kill(self, SIGUSR1)) fail_with(errno, "kill");
        MUST(cede_chan_recv(caught, NULL, CEDE_FOREVER));
    }
    report_time_each(start, SIGNALS);
}

enum { LINES = 3000000 };

static void print_lines(void *stream)
{
    for (int i = 0; i < LINES; i++) fprintf(stream, "this is line %d\n", i);
    if (fclose(stream)) fail_with(errno, "fclose");
}

static void lines(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) fail_with(errno, "socketpair");
    FILE *input = must_exist(cede_fdopen(ends[0], "r"), "cede_fdopen");
    int64_t start = measure_now();
    MUST(cede_go(print_lines, must_exist(cede_fdopen(ends[1], "w"), "cede_fdopen")));
    long count = 0;
    for (char line[64]; fgets(line, sizeof line, input);) count++;
    if (count != LINES) errx(1, "got %ld lines, not %d", count, LINES);
    report_time_each(start, LINES);
}

const struct workload everyday_workloads[] = {{"sem", sem_free},   {"sem-yield", sem_yield}, {"children", children},
                                              {"signal", signals}, {"lines", lines},         {NULL, NULL}};
