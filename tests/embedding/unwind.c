/* A C program, which does not link libgcc_s of its own accord: pthread_exit loads it, and it must find its own
 * _Unwind_* functions rather than libunwind's. */
#include <cede.h>
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "tests/embedding/embedding.h"

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

static void *exit_thread(void *cleaned)
{
    pthread_cleanup_push(set_flag, cleaned);
    pthread_exit(cleaned);
    pthread_cleanup_pop(false);
}

void run_checks(void)
{
    CHECK(cede_run(exercise_cede, NULL) == 0);
    bool cleaned = false;
    pthread_t thread;
    void *result;
    CHECK(pthread_create(&thread, NULL, exit_thread, &cleaned) == 0);
    CHECK(pthread_join(thread, &result) == 0 && result == &cleaned && cleaned);

    /* What C++ code would be bound to, if this program loaded some. cede passes a throw on to the same unwinder. */
    Dl_info unwinder;
    CHECK(dladdr(dlsym(RTLD_DEFAULT, "_Unwind_ForcedUnwind"), &unwinder));
    CHECK(strstr(unwinder.dli_fname, "libgcc_s"));
}
