#include "core/sync/chan.h"

int64_t cede_now(void)
{
    return os_now();
}

int64_t cede_after(int64_t ns)
{
    return add_saturating(os_now(), ns);
}

static int sleep_until(int64_t deadline)
{
    struct task *self = runtime_enter(false); /* it is about to give way in any case */
    struct wait on_stack, *wait = records_place(self, &on_stack, sizeof on_stack);
    wait_init(wait, self, WAIT_SLEEP, NULL, deadline);
    int result = wait_park(wait, self);
    records_release(wait, &on_stack, sizeof on_stack);
    runtime_leave(self);
    return result == -ECANCELED ? result : 0;
}

static int sleep_not_at_all(void)
{
    runtime_checkpoint();
    return cede_canceled() ? -ECANCELED : 0;
}

int cede_sleep(int64_t ns)
{
    STOP_POINT();
    return ns > 0 ? sleep_until(cede_after(ns)) : sleep_not_at_all();
}

int cede_sleep_until(int64_t deadline)
{
    STOP_POINT();
    if (deadline <= CEDE_NOWAIT) return 0;
    return deadline_has_passed(deadline) ? sleep_not_at_all() : sleep_until(deadline);
}
