/* Stack guards. Since Linux 6.13 a guard costs no mapping, and every stack keeps one. Otherwise each takes two of the
 * process's 65,530 mappings, so a limited number are lent to the fibers that run, and taken from those that got
 * theirs longest ago and are not running.
 *
 * Invariant: a fiber runs only with a guard. The resumer clears `sp` and then reads `guarded`; the evictor clears
 * `guarded` and then reads `sp`, with the asymmetric fence between each pair. So either the resumer comes here for a
 * guard, or the evictor sees it running and leaves it one. */
#include "core/stack/guard.h"
#include "core/base/lock.h"

enum { LENT_MAX = 8000, EVICTED_AT_ONCE = 128 };

static bool light_guards_work;
static struct lock lock;
static TAILQ_HEAD(, fiber) borrowers = TAILQ_HEAD_INITIALIZER(borrowers); /* oldest first */
static size_t lent;

void guards_init(void)
{
    /* A search for leaks reads all that /proc shows as readable. */
    light_guards_work = !(sanitizers & (SANITIZER_LEAK | SANITIZER_VALGRIND)) && os_has_light_guards();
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

static void loan_begin(struct fiber *fiber)
{
    TAILQ_INSERT_TAIL(&borrowers, fiber, borrowers);
    fiber->guard_is_lent = true;
    lent++;
    store_relaxed(fiber->guarded, true);
}

static void loan_end(struct fiber *fiber)
{
    store_relaxed(fiber->guarded, false);
    TAILQ_REMOVE(&borrowers, fiber, borrowers);
    fiber->guard_is_lent = false;
    lent--;
}

static void evict_some(void)
{
    struct fiber *chosen[EVICTED_AT_ONCE];
    int count = 0;
    for (; count < EVICTED_AT_ONCE && lent; count++) loan_end(chosen[count] = TAILQ_FIRST(&borrowers));
    os_fence_heavy();
    for (int i = 0; i < count; i++)
        if (!load_acquire(chosen[i]->sp) || os_guard_heavy(chosen[i]->base, STACK_GUARD, false) != 0)
            loan_begin(chosen[i]);
}

bool guard_lend(struct fiber *fiber)
{
    lock_acquire(&lock, RANK_POOL);
    if (!load_relaxed(fiber->guarded)) {
        if (lent >= LENT_MAX) evict_some();
        if (os_guard_heavy(fiber->base, STACK_GUARD, true) == 0)
            loan_begin(fiber);
        else
            evict_some(); /* the program has used up the mappings; the next try may find room */
    }
    bool guarded = load_relaxed(fiber->guarded);
    lock_release(&lock);
    return guarded;
}

void guard_reclaim(struct fiber *fiber)
{
    lock_acquire(&lock, RANK_POOL);
    if (fiber->guard_is_lent) {
        loan_end(fiber);
        os_guard_heavy(fiber->base, STACK_GUARD, false);
    }
    lock_release(&lock);
}
