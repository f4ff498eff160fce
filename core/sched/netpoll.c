/* What watchers wait on: one poller, which holds the timers' alarm, a bell, and the fds that have been waited for. */
#include "core/sched/netpoll.h"
#include "core/io/record.h"

/* Any other key is an fd. */
#define KEY_ALARM (UINT64_MAX - 1)
#define KEY_BELL UINT64_MAX

int watch_poller = -1, watch_bell = -1;
atomic_bool watch_has_fds;

int watch_open(void)
{
    if (watch_poller >= 0) return 0;
    int alarm = os_alarm_open(), bell = os_bell_open(), poller = os_poller_open();
    int error = (int)min64(min64(alarm, bell), min64(poller, 0));
    if (!error) error = os_poller_watch(poller, alarm, POLLIN, KEY_ALARM);
    if (!error) error = os_poller_watch(poller, bell, POLLIN, KEY_BELL);
    if (error) {
        os_close(alarm); /* those that failed are negative, and harmless to close */
        os_close(bell);
        os_close(poller);
        return error;
    }
    timer_alarm.fd = alarm;
    watch_bell = bell;
    watch_poller = poller;
    return 0;
}

void watch_report_closed_fd(void)
{
    report_fatal("the program has closed a file descriptor of the runtime's");
}

void watch_ring(void)
{
    os_bell_ring(watch_bell);
}

static void collect_fds(bool block, struct task_list *woken)
{
    struct poll_event events[POLL_BATCH];
    int count = os_poller_wait(watch_poller, events, block);
    if (count < 0) watch_report_closed_fd();
    struct wake_batch batch = {0};
    for (int i = 0; i < count; i++) {
        if (events[i].key == KEY_BELL && !block && PEEK(sched.watchers)) watch_ring(); /* it was meant for one */
        if (events[i].key < KEY_ALARM) fd_record_signal(fd_record((int)events[i].key), events[i].events, &batch);
    }
    wake_batch_collect(&batch, woken);
}

void watch_collect(bool block, struct task_list *woken)
{
    if (block || PEEK(watch_has_fds)) collect_fds(block, woken);
    timers_answer_alarm(os_now(), woken);
}
