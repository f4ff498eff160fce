/* The C library's calls that cede defines in order to watch them. */
#include <pthread.h>

#include "side.h"

enum { CALLS = 20000000 };

static void sleep_for_ever(void *unused)
{
    (void)unused;
    for (;;) side_sleep(1000 * MS);
}

static void pthread_mutex(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    side_start(sleep_for_ever, NULL); /* in a process with one thread, glibc leaves out the atomic instructions */
    int64_t start = measure_now();
    for (int i = 0; i < CALLS; i++) {
        MUST(-pthread_mutex_lock(&mutex));
        MUST(-pthread_mutex_unlock(&mutex));
    }
    report_time_each(start, CALLS);
}

const struct workload libc_workloads[] = {{"pthread-mutex", pthread_mutex}, {NULL, NULL}};
