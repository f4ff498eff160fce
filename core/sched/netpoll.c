#include "core/sched/netpoll.h"
#include "core/sched/wait.h"

/* Any other key is an fd. */
#define KEY_TIMERS (UINT64_MAX - 1)
#define KEY_BREAK UINT64_MAX

int netpoll_fd = -1, netpoll_break_fd = -1;
netpoll_handler *_Atomic netpoll_on_edge;

int netpoll_open(void)
{
    if (netpoll_fd >= 0) return 0;
    int timerfd = os_timerfd_open(), eventfd = os_eventfd_open(), poller = os_poller_open();
    int error = (int)min64(min64(timerfd, eventfd), min64(poller, 0));
    if (!error) error = os_poller_watch(poller, timerfd, POLLIN, KEY_TIMERS);
    if (!error) error = os_poller_watch(poller, eventfd, POLLIN, KEY_BREAK);
    if (error) {
        os_close(timerfd); /* those that failed are negative, and harmless to close */
        os_close(eventfd);
        os_close(poller);
        return error;
    }
    timers_timerfd.fd = timerfd;
    netpoll_break_fd = eventfd;
    netpoll_fd = poller;
    return 0;
}

void netpoll_report_closed_fd(void)
{
    report_fatal("the program has closed a file descriptor of the runtime's");
}

void netpoll_break(void)
{
    os_eventfd_signal(netpoll_break_fd);
}

/* Returns the time, or 0 if it had no need to read the clock. */
static int64_t collect_fds(bool block, struct task_list *woken)
{
    struct poll_event events[POLL_BATCH];
    int count = os_poller_wait(netpoll_fd, events, block);
    if (count < 0) netpoll_report_closed_fd();
    struct wake_batch batch = {0};
    for (int i = 0; i < count; i++) {
        if (events[i].key == KEY_BREAK && !block && m_count(M_POLLING)) netpoll_break(); /* it was meant for one */
        if (events[i].key < KEY_TIMERS) load_acquire(netpoll_on_edge)((int)events[i].key, events[i].events, &batch);
    }
    wake_batch_collect(&batch, woken);
    return batch.began;
}

void netpoll(bool block, struct task_list *woken)
{
    int64_t now = block || netpoll_has_fds() ? collect_fds(block, woken) : 0;
    timers_fire_if_expired(now ? now : os_now(), woken);
}
