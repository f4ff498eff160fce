/* Stopping by pthread_cancel, and by a jump from the handler of a timer on the thread's CPU clock. */
#include <err.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "tools/bench/side.h"
#include "tools/common/spin.h"

struct reader {
    int fd;
    sem_t started;
    int64_t ended;
};

static void note_end(void *reader)
{
    ((struct reader *)reader)->ended = measure_now();
}

static void *read_until_canceled(void *arg)
{
    struct reader *reader = arg;
    char byte;
    pthread_cleanup_push(note_end, reader);
    sem_post(&reader->started);
    if (read(reader->fd, &byte, 1) < 0) err(1, "read");
    pthread_cleanup_pop(0);
    errx(1, "the read was not cancelled");
}

int64_t side_cancel_read(int fd, int64_t after)
{
    struct reader reader = {.fd = fd};
    pthread_t thread;
    sem_init(&reader.started, 0, 0);
    must(-pthread_create(&thread, NULL, read_until_canceled, &reader), "pthread_create");
    if (sem_wait(&reader.started) != 0) err(1, "sem_wait");
    sleep_thread(after);
    int64_t canceled = measure_now();
    must(-pthread_cancel(thread), "pthread_cancel");
    must(-pthread_join(thread, NULL), "pthread_join");
    sem_destroy(&reader.started);
    return reader.ended - canceled;
}

static sigjmp_buf out_of_loop;

static void leave_loop(int signal)
{
    siglongjmp(out_of_loop, signal);
}

/* The process has no other thread, so the signal comes to this one. */
int64_t side_loop_on_budget(int64_t budget)
{
    timer_t timer;
    struct itimerspec once = {.it_value = {budget / (1000 * MS), budget % (1000 * MS)}};
    if (sigaction(SIGALRM, &(struct sigaction){.sa_handler = leave_loop}, NULL) != 0) err(1, "sigaction");
    if (timer_create(CLOCK_THREAD_CPUTIME_ID, NULL, &timer) != 0) err(1, "timer_create");
    int64_t before = measure_thread_cpu_time();
    if (!sigsetjmp(out_of_loop, 1)) {
        if (timer_settime(timer, 0, &once, NULL) != 0) err(1, "timer_settime");
        spin_for(SPIN_FOR_EVER);
    }
    int64_t used = measure_thread_cpu_time() - before;
    timer_delete(timer);
    return used;
}
