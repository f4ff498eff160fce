/* Stack guards. Since Linux 6.13 a guard costs no mapping, and every stack keeps one. Otherwise each takes two of the
 * process's 65,530 mappings, so a limited number are lent to the fibers that run, and taken from those that got
 * theirs longest ago and are not running.
 *
 * Invariant: a fiber runs only with a guard. The resumer clears `sp` and then reads `guarded`; the evictor clears
 * `guarded` and then reads `sp`, with the asymmetric fence between each pair. So either the resumer comes here for a
 * guard, or the evictor sees it running and leaves it one.
 *
 * The lock covers only the list. The system calls are made by whoever has the fiber to itself: the evictor during
 * LOAN_ENDING, and otherwise the thread that is about to run or discard it. */
#include "core/stack/guard.h"
#include "core/base/lock.h"

enum { EVICTED_AT_ONCE = 128 };

/* Guards take up to a quarter of the mappings that the process may have. */
enum { MAPPINGS_PER_LOAN = 8 };

enum loan {
    LOAN_NONE,
    LOAN_LISTED, /* among the borrowers; entered and left under the lock */
    LOAN_ENDING, /* an evictor has chosen it */
};

static bool light_guards_work;
static struct lock lock;
static TAILQ_HEAD(, fiber) borrowers = TAILQ_HEAD_INITIALIZER(borrowers); /* oldest first */
static size_t lent, lent_max;

void guards_init(void)
{
    /* A search for leaks reads all that /proc shows as readable. */
    light_guards_work = !(sanitizers & (SANITIZER_LEAK | SANITIZER_VALGRIND)) && os_has_light_guards();
    lent_max = os_mappings_max() / MAPPINGS_PER_LOAN;
}

bool guard_install_lasting(char *base)
{
    /* It can still fail, on locked memory for one. */
    return light_guards_work && os_guard_light(base, STACK_GUARD) == 0;
}

void guards_install_lasting(struct stack *stacks, size_t count)
{
    struct span guards[STACKS_TAKEN_MAX];
    size_t wanted = 0;
    for (struct stack *stack = stacks; stack < stacks + count; stack++)
        if (!stack->guarded)
            guards[wanted++] = (struct span){(uintptr_t)stack->base, (uintptr_t)stack->base + STACK_GUARD};
    bool all_are_done = light_guards_work && wanted > 1 && os_guard_light_many(guards, wanted);
    for (struct stack *stack = stacks; stack < stacks + count; stack++)
        stack->guarded = stack->guarded || all_are_done || guard_install_lasting(stack->base);
}

/* For a fiber that has its guard. Says whether too many are now lent. */
static bool loan_begin(struct fiber *fiber)
{
    lock_acquire(&lock, RANK_POOL);
    TAILQ_INSERT_TAIL(&borrowers, fiber, borrowers);
    store_relaxed(fiber->guarded, true);
    store_release(fiber->guard_loan, LOAN_LISTED);
    bool is_over = ++lent > lent_max;
    lock_release(&lock);
    return is_over;
}

/* Under the lock. */
static void unlist(struct fiber *fiber)
{
    TAILQ_REMOVE(&borrowers, fiber, borrowers);
    lent--;
    store_relaxed(fiber->guard_loan, LOAN_ENDING);
    store_release(fiber->guarded, false);
}

/* Waits for any evictor to finish with the fiber. */
static enum loan settled_loan(struct fiber *fiber)
{
    enum loan loan;
    for (unsigned steps = 0; (loan = load_acquire(fiber->guard_loan)) == LOAN_ENDING;) spin_step(&steps);
    return loan;
}

/* One call serves a run of neighbours, since all that lies between their guards is accessible already. If it fails,
 * a guard stays for nothing. */
static void lift_guards(struct fiber **by_address, size_t count)
{
    for (size_t first = 0, end = 0; first < count;) {
        do end++;
        while (end < count && by_address[end]->base == stack_base_above(by_address[end - 1]));
        char *base = by_address[first]->base;
        os_guard_heavy(base, (size_t)(by_address[end - 1]->base - base) + STACK_GUARD, false);
        while (first < end) store_release(by_address[first++]->guard_loan, LOAN_NONE);
    }
}

/* qsort may allocate. */
static void insert_by_address(struct fiber **sorted, size_t count, struct fiber *fiber)
{
    for (; count && (uintptr_t)sorted[count - 1]->base > (uintptr_t)fiber->base; count--)
        sorted[count] = sorted[count - 1];
    sorted[count] = fiber;
}

static void evict_some(void)
{
    struct fiber *chosen[EVICTED_AT_ONCE];
    size_t count = 0, parked = 0;
    lock_acquire(&lock, RANK_POOL);
    for (; count < EVICTED_AT_ONCE && lent; count++) unlist(chosen[count] = TAILQ_FIRST(&borrowers));
    lock_release(&lock);
    os_fence_heavy();
    race_point();
    for (size_t i = 0; i < count; i++) {
        if (load_acquire(chosen[i]->sp))
            insert_by_address(chosen, parked++, chosen[i]);
        else
            loan_begin(chosen[i]);
    }
    lift_guards(chosen, parked);
}

bool guard_lend(struct fiber *fiber)
{
    if (load_acquire(fiber->guarded) || settled_loan(fiber) == LOAN_LISTED) return true;
    bool has_room = os_guard_heavy(fiber->base, STACK_GUARD, true) == 0;
    /* If the program has used up the mappings, the next try may find room. */
    if (!has_room || loan_begin(fiber)) evict_some();
    return has_room;
}

void guard_reclaim(struct fiber *fiber)
{
    while (settled_loan(fiber) == LOAN_LISTED) {
        lock_acquire(&lock, RANK_POOL);
        bool is_listed = load_relaxed(fiber->guard_loan) == LOAN_LISTED;
        if (is_listed) unlist(fiber);
        lock_release(&lock);
        if (is_listed) lift_guards(&fiber, 1);
    }
}
