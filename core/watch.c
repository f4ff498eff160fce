/* What watchers wait on: one poller, which holds the timers' alarm and a bell. */
#include <poll.h>

#include "core/sched.h"

enum { KEY_ALARM, KEY_BELL };

static int poller = -1, bell = -1;

int watch_open(void)
{
    if (poller >= 0) return 0;
    int fds[] = {[KEY_ALARM] = os_alarm_open(), [KEY_BELL] = os_bell_open(), os_poller_open()};
    int error = (int)min64(min64(fds[0], fds[1]), min64(fds[2], 0));
    for (int key = KEY_ALARM; !error && key <= KEY_BELL; key++) error = os_poller_watch(fds[2], fds[key], POLLIN, key);
    if (error) {
        for (int i = 0; i < 3; i++)
            if (fds[i] >= 0) os_close(fds[i]);
        return error;
    }
    timer_alarm.fd = fds[KEY_ALARM];
    bell = fds[KEY_BELL];
    poller = fds[2];
    return 0;
}

void watch_report_closed_fd(void)
{
    report_fatal("the program has closed a file descriptor of the runtime's");
}

void watch_ring(void)
{
    os_bell_ring(bell);
}

void watch_collect(bool block, struct task_list *woken)
{
    struct poll_event events[POLL_BATCH];
    if (block && os_poller_wait(poller, events, true) < 0) watch_report_closed_fd();
    timers_answer_alarm(os_now(), woken);
}
