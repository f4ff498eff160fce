#include "core/wait.h"

int64_t cede_now(void)
{
    return os_now();
}

int cede_sleep(int64_t ns)
{
    if (ns <= 0) {
        runtime_checkpoint();
        return 0;
    }
    int64_t deadline;
    if (__builtin_add_overflow(os_now(), ns, &deadline)) deadline = CEDE_FOREVER;
    struct task *self = runtime_enter(false); /* it is about to give way in any case */
    struct wait wait;
    wait_init(&wait, self, deadline);
    wait_park(&wait, self, deadline);
    runtime_leave(self);
    return 0;
}
