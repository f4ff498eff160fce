#include "core/io/new_fd.h"

#include "core/base/deadline.h"
#include "core/sched/enter.h"
#include "platform/net.h"

/* For tasks whose Ps were taken by a wake-up, and not because they blocked. */
enum { SPARE_CALLS = 2 };

static atomic_int calls OWN_CACHE_LINE;

bool new_fd_begin(int64_t deadline)
{
    if (!task_current()) return true;
    cede_preempt_off(); /* or tasks that are queued could keep all the others out */
    if (LIKELY(atomic_fetch_add(&calls, 1) < p_count_wanted() + SPARE_CALLS) || deadline_has_passed(deadline))
        return true;
    new_fd_end();
    return false;
}

void new_fd_end(void)
{
    if (!task_current()) return;
    atomic_fetch_sub(&calls, 1);
    cede_preempt_on();
}

int new_socket(int family, int type, int64_t deadline)
{
    for (int64_t pause = 0; !new_fd_begin(deadline);) {
        int error = back_off(-1, &pause, deadline);
        if (error) return error;
    }
    int fd = os_socket_open(family, type);
    new_fd_end();
    return fd;
}
