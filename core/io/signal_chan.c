/* Signal channels. A signal comes in one of two ways. If some thread has it open, the handler sets its bit in `caught`
 * and signals an eventfd. If every thread blocks it, it stays pending, which makes a signalfd readable. While there is
 * a channel, one task waits for both fds and sends to the channels; its wait also shows that the program is not in a
 * deadlock. The fds are never closed, since a handler may be about to use one.
 *
 * A channel has room for each of its signals, and holds each at most once; so no kind is lost.
 *
 * One mutex guards everything else; its calls are in brackets because TSan would not see the inline paths here. */
#include "core/io/fd.h"
#include "core/sched/netpoll.h"
#include "core/sched/thread_state.h"
#include "core/sync/chan.h"
#include "platform/catch.h"

#define UNCATCHABLE (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP) | ~SIGNALS_ALL)
#define RETRY (10 * CEDE_MS)

enum { SIGNAL_MAX = 64 };

/* It lies after the channel's buffer. */
struct subscription {
    LIST_ENTRY(subscription) link;
    cede_chan *chan;
    signal_mask signals;
};

static _Atomic signal_mask caught;
static int caught_fd = -1, pending_fd = -1, process_id;
static struct sigaction actions_before[SIGNAL_MAX + 1];

static cede_mutex mutex;
static LIST_HEAD(, subscription) subscriptions;
static size_t channel_counts[SIGNAL_MAX + 1];
static signal_mask wanted;
static bool has_relay;

#define FOR_EACH_SIGNAL(signal, mask)                                                                                  \
    for (int(signal) = 1; (signal) <= SIGNAL_MAX; (signal)++)                                                          \
        if (SIGNAL_BIT(signal) & (mask))

static SIGNAL_ENTRY void on_signal(int signal, siginfo_t *info, void *context)
{
    (void)info, (void)context;
    if (os_process_id() == process_id) {
        atomic_fetch_or(&caught, SIGNAL_BIT(signal));
        os_eventfd_signal(caught_fd);
    } else { /* the child of a fork has no task to receive it */
        os_signal_release(signal, on_signal, &actions_before[signal]);
        if (!os_signal_is_handled_by(signal, on_signal)) os_signal_raise(signal);
    }
}

/* Making and freeing a channel keep the caller's thread. */
static void lock_keeping_thread(void)
{
    cede_lock_thread();
    (cede_mutex_lock)(&mutex);
    cede_unlock_thread();
}

/* ---- The relay task ---- */

static bool holds(cede_chan *chan, int signal)
{
    struct task *self = runtime_enter(false);
    bool found = false;
    lock_acquire(&chan->head.lock, RANK_OBJECT);
    for (size_t i = 0; i < chan->count; i++)
        found |= ((const int *)chan->buffer)[(chan->first + i) % chan->capacity] == signal;
    lock_release(&chan->head.lock);
    runtime_leave(self);
    return found;
}

/* False once there is no channel. */
static bool relay_arrivals(void)
{
    (cede_mutex_lock)(&mutex);
    os_eventfd_clear(caught_fd); /* first, so that a bit which is set after the next line has its wake-up */
    signal_mask arrived = atomic_exchange(&caught, 0) | os_signalfd_take(pending_fd);
    for (struct subscription *each = LIST_FIRST(&subscriptions); each; each = LIST_NEXT(each, link)) {
        FOR_EACH_SIGNAL (signal, arrived & each->signals) {
            if (!holds(each->chan, signal)) cede_chan_send(each->chan, &signal, CEDE_NOWAIT);
        }
    }
    bool goes_on = has_relay = !LIST_EMPTY(&subscriptions);
    (cede_mutex_unlock)(&mutex);
    return goes_on;
}

static void relay_signals(void *unused)
{
    (void)unused;
    while (relay_arrivals()) {
        struct pollfd fds[] = {{.fd = caught_fd, .events = POLLIN}, {.fd = pending_fd, .events = POLLIN}};
        if (cede_poll(fds, 2, CEDE_FOREVER) < 0) cede_sleep(RETRY); /* the poller is short of memory */
        if ((fds[0].revents | fds[1].revents) & POLLNVAL) netpoll_report_closed_fd();
    }
}

/* ---- Subscribing; the first three are called with the mutex ---- */

static bool start_relay(void)
{
    if (!process_id) process_id = os_process_id();
    if (caught_fd < 0 && (caught_fd = os_eventfd_open()) >= 0) fd_adopt(caught_fd, false);
    if (pending_fd < 0 && (pending_fd = os_signalfd_open()) >= 0) fd_adopt(pending_fd, false);
    if (!has_relay && caught_fd >= 0 && pending_fd >= 0)
        has_relay = cede_go_with(relay_signals, NULL, &(cede_opts){.name = "signals"}) == 0;
    return has_relay;
}

static void remove_signals(signal_mask signals)
{
    FOR_EACH_SIGNAL (signal, signals) {
        if (--channel_counts[signal]) continue;
        os_signalfd_set(pending_fd, wanted &= ~SIGNAL_BIT(signal));
        os_signal_release(signal, on_signal, &actions_before[signal]);
    }
    if (!wanted) os_eventfd_signal(caught_fd); /* for the relay to end */
}

static bool add_signals(signal_mask signals)
{
    FOR_EACH_SIGNAL (signal, signals) {
        if (!channel_counts[signal]) {
            atomic_fetch_and(&caught, ~SIGNAL_BIT(signal)); /* it came for a channel that has gone */
            if (os_signal_catch(signal, on_signal, &actions_before[signal])) {
                report("cede_signal_new: the system will not let signal %d be caught", signal);
                remove_signals(signals & (SIGNAL_BIT(signal) - 1));
                return false;
            }
        }
        channel_counts[signal]++;
    }
    os_signalfd_set(pending_fd, wanted |= signals);
    os_eventfd_signal(caught_fd); /* one may be pending already */
    return true;
}

static struct subscription *subscription_of(cede_chan *chan)
{
    return (struct subscription *)(chan->buffer + (chan->capacity + chan->capacity % 2) * sizeof(int));
}

static void unsubscribe(cede_chan *chan)
{
    struct subscription *subscription = subscription_of(chan);
    lock_keeping_thread();
    LIST_REMOVE(subscription, link);
    remove_signals(subscription->signals);
    (cede_mutex_unlock)(&mutex);
}

static bool subscribe(cede_chan *chan, signal_mask signals)
{
    struct subscription *subscription = subscription_of(chan);
    *subscription = (struct subscription){.chan = chan, .signals = signals};
    lock_keeping_thread();
    bool is_added = start_relay() && add_signals(signals);
    if (is_added) {
        LIST_INSERT_HEAD(&subscriptions, subscription, link);
        chan->stop_source = unsubscribe;
    }
    (cede_mutex_unlock)(&mutex);
    return is_added;
}

static const char *fault_of(int signal)
{
    if (signal < 1 || signal > SIGNAL_MAX) return "does not exist";
    if (SIGNAL_BIT(signal) & UNCATCHABLE) return "cannot be caught";
    if (signal == SIGURG) return "is SIGURG, with which cede preempts tasks";
    return SIGNAL_BIT(signal) & SIGNALS_OF_THE_RUNTIME ? "reports a fault, which cannot wait in a channel" : NULL;
}

/* 0, with a report, for a bad list. */
static signal_mask mask_of(const int *signals, size_t n)
{
    signal_mask mask = 0;
    for (size_t i = 0; signals && i < n; i++) {
        const char *fault = fault_of(signals[i]);
        if (fault) {
            report("cede_signal_new: signal %d %s", signals[i], fault);
            return 0;
        }
        mask |= SIGNAL_BIT(signals[i]);
    }
    if (!mask) report("cede_signal_new: the list of signals is empty");
    return mask;
}

cede_chan *cede_signal_new(const int *signals, size_t n)
{
    signal_mask mask = mask_of(signals, n);
    if (!mask || runtime_start()) return NULL;
    size_t kinds = (size_t)__builtin_popcountll(mask);
    cede_chan *chan = chan_new(sizeof(int), kinds, sizeof(int) + sizeof(struct subscription));
    if (!chan || subscribe(chan, mask)) return chan;
    cede_chan_free(chan);
    return NULL;
}
