/* Under SCHED_FIFO an M that computes would keep its CPU for ever from sysmon, the other Ms and the program's threads,
 * which all have its priority; under SCHED_RR, for 100 ms at a time. So such an M takes a signal on each tick that
 * finds it running, and yields. Unlike a higher priority for sysmon, that needs no privilege and works at the top. */
#include "preempt/real_time.h"

#include "platform/scheduling.h"
#include "preempt/request.h"

static _Thread_local __attribute__((tls_model("initial-exec"))) int timer = CPU_TIMER_NONE;

void real_time_thread_begins(void)
{
    if (!os_thread_is_real_time() || !may_signal_on_tick()) return;
    timer = os_cpu_timer_create(os_thread_id());
    if (timer >= 0)
        os_cpu_timer_repeat(timer);
    else
        REPORT_ONCE("cannot create a CPU timer (see RLIMIT_SIGPENDING): a real-time task that computes keeps its CPU");
}

void real_time_thread_ends(void)
{
    if (timer >= 0) os_cpu_timer_delete(timer);
}

void real_time_on_signal(void)
{
    if (timer >= 0) os_yield();
}
