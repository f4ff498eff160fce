/* Work in which a bit that preemption lost would show: in a register, on the stack, in errno, in the rounding mode or
 * in a thread-local. */
#include "check.h"

#include <cede.h>
#include <fenv.h>
#include <stdio.h>
#include <unistd.h>

#include "hogs.h"

enum { ROUNDS = 200000, WORDS = 16 };

struct job {
    uint64_t seed;
    cede_chan *results;
};

static void expect(bool holds, const char *what)
{
    if (holds) return;
    dprintf(STDERR_FILENO, "cede-stress: wrong value: %s\n", what);
    _exit(1);
}

static uint64_t churn(uint64_t seed)
{
    uint64_t words[WORDS] = {0}, x = seed * 2 + 1, sum = 0;
    double real = 1;
    for (int i = 0; i < ROUNDS; i++) {
        x = x * UINT64_C(6364136223846793005) + 1;
        words[x >> 60] += x;
        real = real / 3 + (double)(x >> 40);
    }
    for (int i = 0; i < WORDS; i++) sum = sum * 31 + words[i];
    return sum ^ (uint64_t)(real * 1e11);
}

static void check_movably(void *arg)
{
    struct job *job = arg;
    int rounding = job->seed % 2 ? FE_UPWARD : FE_TOWARDZERO, mark = (int)(job->seed % 1000) + 1;
    fesetround(rounding);
    errno = mark;
    uint64_t result = churn(job->seed);
    cede_yield();
    expect(errno == mark, "errno changed");
    expect(fegetround() == rounding, "the rounding mode changed");
    must(cede_chan_send(job->results, &result, CEDE_FOREVER), "cede_chan_send");
}

static void check_with_thread_state(void *arg)
{
    static _Thread_local void *volatile owner;
    void *volatile *volatile address = &owner;
    *address = (void *)&address;
    volatile uint64_t result = churn(((struct job *)arg)->seed);
    expect(result && *address == &address && address == &owner, "a thread-local changed");
    *address = NULL;
    check_movably(arg);
}

void check_once(uint64_t seed)
{
    struct job job = {seed, cede_chan_new(sizeof(uint64_t), 0)};
    must(job.results ? 0 : -ENOMEM, "cede_chan_new");
    must(cede_go_with(check_movably, &job, &(cede_opts){.movable = true}), "cede_go_with");
    must(cede_go(check_with_thread_state, &job), "cede_go");
    uint64_t first, second;
    must(cede_chan_recv(job.results, &first, CEDE_FOREVER), "cede_chan_recv");
    must(cede_chan_recv(job.results, &second, CEDE_FOREVER), "cede_chan_recv");
    expect(first == second, "two tasks got different results from the same work");
    cede_chan_free(job.results);
}
