/* Waiting on several channels, with one lock held at a time.
 *
 * First it tries cases that look ready, chosen at random. Then it joins each channel's queue in turn. If it finds one
 * ready on the way, it claims its own wait, leaves the queues and starts again; if that claim fails, a partner has
 * already completed another case. */
#include <limits.h>

#include "core/sync/chan.h"

enum { LOOK_AGAIN = 1, BLIND_TRIES = 2 };

_Static_assert(sizeof(struct waiter) <= sizeof((cede_case *)0)->reserved, "a case holds its waiter");

static struct waiter *waiter_of(cede_case *option)
{
    return (struct waiter *)(void *)option->reserved;
}

static struct waiter **queue_of(cede_case *option)
{
    return option->op == CEDE_SEND ? &option->chan->senders : &option->chan->head.waiters;
}

static struct waiter **partners_of(cede_case *option)
{
    return option->op == CEDE_SEND ? &option->chan->head.waiters : &option->chan->senders;
}

static size_t random_below(struct task *self, size_t bound)
{
    static _Thread_local uint64_t on_plain_thread;
    uint64_t *state = self ? &task_p(self)->random : &on_plain_thread;
    /* A Weyl sequence, mixed by folding a wide product. */
    uint64_t x = *state += UINT64_C(0x9e3779b97f4a7c15);
    unsigned __int128 product = (unsigned __int128)x * (x ^ UINT64_C(0xd6e8feb86659fd93));
    return (size_t)((((uint64_t)product ^ (uint64_t)(product >> 64)) >> 32) * bound >> 32);
}

static bool needs_no_partner(cede_case *option)
{
    cede_chan *chan = option->chan;
    return load_racy(chan->count) != (option->op == CEDE_SEND ? chan->capacity : 0) || load_racy(chan->head.closed);
}

static bool looks_ready(cede_case *option)
{
    return option->chan && (needs_no_partner(option) || load_racy(*partners_of(option)));
}

/* Each case that looks ready is as likely. Null if none does. */
static cede_case *choose(cede_case *cases, size_t n, struct task *self)
{
    for (int i = 0; i < BLIND_TRIES && n; i++) {
        cede_case *option = &cases[random_below(self, n)];
        if (looks_ready(option)) return option;
    }
    cede_case *chosen = NULL;
    for (size_t i = 0, ready = 0; i < n; i++)
        if (looks_ready(&cases[i]) && (++ready == 1 || random_below(self, ready) == 0)) chosen = &cases[i];
    return chosen;
}

static bool try_case(cede_case *option, struct task *self)
{
    cede_chan *chan = option->chan;
    struct wait *partner = NULL;
    lock_acquire(&chan->head.lock, RANK_OBJECT);
    int result = option->op == CEDE_SEND ? chan_try_send(chan, option->elem, &partner)
                                         : chan_try_recv(chan, option->elem, &partner);
    lock_release(&chan->head.lock);
    if (result == -EAGAIN) return false;
    if (partner) wait_wake(partner, self);
    option->result = result;
    return true;
}

/* Under the channel's lock. This select's own waiters are no partners. */
static bool is_ready(cede_case *option, struct wait *own)
{
    struct waiter *first = *partners_of(option), *partner = first;
    while (partner && partner->wait == own) partner = partner->next == first ? NULL : partner->next;
    return partner || needs_no_partner(option);
}

/* Returns how many cases it has been through; fewer than n if one is ready. */
static size_t join_queues(cede_case *cases, size_t n, struct wait *wait)
{
    for (cede_case *option = cases; option < cases + n; option++) {
        if (!option->chan) continue;
        *waiter_of(option) = (struct waiter){.wait = wait, .data = option->elem};
        lock_acquire(&option->chan->head.lock, RANK_OBJECT);
        bool ready = is_ready(option, wait);
        if (!ready) waiters_push(queue_of(option), waiter_of(option));
        lock_release(&option->chan->head.lock);
        if (ready) return (size_t)(option - cases);
    }
    return n;
}

/* The index of the case that a partner completed, an error, or -EAGAIN to start again. */
static int wait_with(struct wait *wait, cede_case *cases, size_t n, struct task *self, int64_t deadline)
{
    wait_init(wait, self, WAIT_SELECT, NULL, deadline);
    size_t joined = join_queues(cases, n, wait);
    int result = joined < n && wait_withdraw(wait, LOOK_AGAIN) ? LOOK_AGAIN : wait_park(wait, self);
    int index = result == LOOK_AGAIN || result == -ECANCELED ? -EAGAIN : -ETIMEDOUT;
    for (size_t i = 0; i < joined; i++) {
        cede_case *option = &cases[i];
        if (waiter_of(option) == wait->winner) {
            option->result = result;
            index = (int)i;
        } else if (option->chan) {
            waiters_leave(queue_of(option), waiter_of(option), &option->chan->head.lock);
        }
    }
    return index;
}

static size_t elem_size_of(cede_case *option)
{
    return option->chan && option->elem ? option->chan->elem_size : 0;
}

/* For a packable task: the wait, then a copy of the cases, then their elements. */
static int wait_off_stack(struct wait *wait, cede_case *cases, size_t n, struct task *self, int64_t deadline)
{
    cede_case *copies = memcpy(wait + 1, cases, n * sizeof *cases);
    char *elem = (char *)(copies + n);
    for (size_t i = 0; i < n; elem += elem_size_of(&cases[i++])) {
        if (!elem_size_of(&cases[i])) continue;
        copies[i].elem = elem;
        if (cases[i].op == CEDE_SEND) memcpy(elem, cases[i].elem, elem_size_of(&cases[i]));
    }
    int index = wait_with(wait, copies, n, self, deadline);
    if (index < 0) return index;
    cede_case *ran = &cases[index];
    ran->result = copies[index].result;
    if (ran->op == CEDE_RECV && !ran->result && elem_size_of(ran))
        memcpy(ran->elem, copies[index].elem, elem_size_of(ran));
    return index;
}

static int wait_for_any(cede_case *cases, size_t n, struct task *self, int64_t deadline)
{
    size_t size = sizeof(struct wait) + n * sizeof *cases;
    for (size_t i = 0; self && task_is_packable(self) && i < n; i++) size += elem_size_of(&cases[i]);
    struct wait on_stack, *wait = records_place(self, &on_stack, size);
    int index = (wait == &on_stack || !n ? wait_with : wait_off_stack)(wait, cases, n, self, deadline);
    records_release(wait, &on_stack, size);
    return index;
}

static int run_cancel_case(cede_case *cases, size_t n, struct task *self)
{
    for (size_t i = 0; i < n; i++) {
        if (cases[i].chan != cancel_chan_of(self) || cases[i].op != CEDE_RECV) continue;
        cases[i].result = -EPIPE;
        return (int)i;
    }
    return -ECANCELED;
}

ALWAYS_INLINE int run_one(cede_case *cases, size_t n, struct task *self, int64_t deadline)
{
    for (;;) {
        if (UNLIKELY(is_canceled(self, deadline))) return run_cancel_case(cases, n, self);
        cede_case *option = choose(cases, n, self);
        if (option && try_case(option, self)) return (int)(option - cases);
        if (option) continue;
        int index = deadline_has_passed(deadline) ? -ETIMEDOUT : wait_for_any(cases, n, self, deadline);
        if (index != -EAGAIN) return index;
    }
}

static bool is_valid(const cede_case *option)
{
    if (option->op == CEDE_RECV || !option->chan) return true;
    return option->op == CEDE_SEND && (option->elem || !option->chan->elem_size);
}

static NOINLINE int run_one_in_order(cede_case *cases, size_t n, struct task *self, int64_t deadline)
{
    for (size_t i = 0; i < n; i++)
        if (cases[i].chan) order_release(chan_order_key(cases[i].chan, cases[i].op == CEDE_SEND));
    sanitizers_ignore_begin();
    int index = run_one(cases, n, self, deadline);
    sanitizers_ignore_end();
    if (index >= 0) order_acquire(chan_order_key(cases[index].chan, cases[index].op != CEDE_SEND));
    return index;
}

int cede_select(cede_case *cases, size_t n, int64_t deadline)
{
    STOP_POINT();
    if (UNLIKELY(n > INT_MAX || (n && !cases))) return -EINVAL;
    for (size_t i = 0; i < n; i++)
        if (UNLIKELY(!is_valid(&cases[i]))) return -EINVAL;
    struct task *self = runtime_enter_until(deadline);
    int index = RACES_ARE_CHECKED ? run_one_in_order(cases, n, self, deadline) : run_one(cases, n, self, deadline);
    runtime_leave(self);
    return index;
}
