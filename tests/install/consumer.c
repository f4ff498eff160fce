/* A user's program, built outside the checkout against an installed cede. It is both C11 and C++17.
 * It prints the header's version if tasks are preempted and unwinding works. With an argument, it overflows a stack. */
#include <errno.h>

#define TEXT_OF(tokens) #tokens
#define EXPANSION_OF(macro) TEXT_OF(macro)

static const char *errno_without_the_header = EXPANSION_OF(errno);

#include <cede.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
#include <cede.hpp>
#endif

static int started;

/* On one P, the first of two ends only if it is preempted. */
static void spin_until_both_start(void *unused)
{
    (void)unused;
    __atomic_add_fetch(&started, 1, __ATOMIC_RELAXED);
    while (__atomic_load_n(&started, __ATOMIC_RELAXED) < 2) continue;
#ifdef __cplusplus
    try {
        throw 1;
    } catch (int) {
        cede_yield();
    }
#endif
}

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

static void *exit_thread(void *cleaned)
{
    pthread_cleanup_push(set_flag, cleaned);
    pthread_exit(NULL);
    pthread_cleanup_pop(false);
}

static void require(bool holds, const char *what)
{
    if (holds) return;
    fprintf(stderr, "failed: %s\n", what);
    exit(1);
}

/* Its far end lies beyond the guard. */
static void use_large_frame(void *unused)
{
    (void)unused;
    volatile char array[600 << 10];
    array[0] = 1;
    exit(array[0]);
}

int main(int argc, char **argv)
{
    require(strstr(errno_without_the_header, "cede_errno_location"), "the errno.h of cede's");
    static cede_wg spinners;
    cede_maxprocs(1);
    if (argc > 1) require(cede_wg_go(&spinners, use_large_frame, argv) == 0, "starting a task");
    for (int i = 0; i < 2; i++) require(cede_wg_go(&spinners, spin_until_both_start, NULL) == 0, "starting a task");
    require(cede_wg_wait(&spinners, cede_after(20 * CEDE_SEC)) == 0, "preemption");

#ifdef __cplusplus
    const cede::chan<std::unique_ptr<int>> numbers;
    cede::task sender([&] { return numbers.send(std::make_unique<int>(7)); });
    require(*numbers.recv().value_or(nullptr) == 7 && sender.join() == 0, "cede.hpp");
#endif

    bool cleaned = false;
    pthread_t thread;
    require(pthread_create(&thread, NULL, exit_thread, &cleaned) == 0, "starting a thread");
    require(pthread_join(thread, NULL) == 0 && cleaned, "clean-up in pthread_exit");

    printf("%d.%d.%d\n", CEDE_VERSION / 10000, CEDE_VERSION / 100 % 100, CEDE_VERSION % 100);
    return 0;
}
