/* The netpoller: one epoll fd, which holds the timers' timerfd, an eventfd that breaks a wait, and the fds that have
 * been waited for. */
#pragma once

#include "core/sched/task_list.h"

struct wake_batch;

/* Told of each edge on an fd of the program's. It claims the waits that this ends. */
typedef void netpoll_handler(int fd, int events, struct wake_batch *batch);

extern int netpoll_fd, netpoll_break_fd;

/* Null until an fd has been registered. */
extern netpoll_handler *_Atomic netpoll_on_edge;

static inline bool netpoll_has_fds(void)
{
    return load_relaxed(netpoll_on_edge);
}

int netpoll_open(void);

/* Collects the tasks whose timers or fds are ready; if `block`, it waits for some, or for netpoll_break. */
void netpoll(bool block, struct task_list *woken);
void netpoll_break(void);
_Noreturn void netpoll_report_closed_fd(void);
