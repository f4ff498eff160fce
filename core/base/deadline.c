#include "core/base/deadline.h"

static int64_t loaded_at;

/* Before the program's own constructors, which may already make deadlines. */
__attribute__((constructor(101))) static void note_the_time(void)
{
    loaded_at = os_now();
}

void deadline_check(int64_t deadline)
{
    /* Programs use smaller numbers on purpose, for a deadline that has passed. */
    if (deadline < CEDE_MS || deadline >= loaded_at) return;
    REPORT_ONCE("a deadline of %lld ms lies before the process began; for a duration, use cede_after(duration)",
                (long long)(deadline / CEDE_MS));
    static atomic_flag written = ATOMIC_FLAG_INIT;
    /* The caller is a plain thread, so there may be no spawner to write the line. */
    if (!cpu_self() && !atomic_flag_test_and_set(&written)) report_write_posted();
}
