/* Stacks, each with a fiber on top and a guard at the bottom. */
#pragma once

#include "core/sched/task.h"

#define STACK_GUARD ((size_t)68 << 10)

enum { STACK_CLASSES = 2 * STACK_PACKABLE, STACKS_TAKEN_MOST = SPANS_AT_ONCE };

struct stack {
    char *base, *top;
    struct stack_chunk *chunk;
    bool guarded; /* for good */
};

extern HIDDEN uint8_t stack_default_class;

void stacks_init(void);

/* Sizes are rounded up to a class, by a quarter at most. */
uint8_t stack_class_of(size_t size);
size_t stack_class_size(uint8_t stack_class);

/* Takes one cold stack, or up to `most` while many are in use. Returns how many; 0 if there is no room. */
size_t stacks_take(uint8_t stack_class, struct stack *stacks, size_t most);

/* Makes it cold. */
void stack_give_back(uint8_t stack_class, struct stack stack);

/* Unmaps the chunks in which every stack is cold. */
void stacks_unmap_cold(uint8_t stack_class);

/* How many stacks have pages, and their address space. */
void stacks_count(uint64_t *count, uint64_t *bytes);

/* The part of the fiber's stack that frames may use. */
static inline struct span fiber_stack(struct fiber *fiber)
{
    return (struct span){(uintptr_t)fiber->base + STACK_GUARD, (uintptr_t)fiber->top};
}

/* For pack.c, which holds its lock. The first gives back the pages, guards and page tables of these fibers' stacks. */
void stacks_vacate(struct fiber **fibers, size_t count);
void stack_reoccupy(struct fiber *fiber);

/* ---- pack.c ---- */

/* By a task that is about to park. */
void pack_offer(struct fiber *fiber);

/* For a fiber that has been claimed and is marked as packed. It may lack its guard afterwards. */
void pack_restore(struct fiber *fiber);

/* Spawner only. The first packs some of the tasks that have waited long enough, and returns when to call again; the
 * second frees a packable fiber whose stack has gone. */
int64_t pack_some(int64_t now);
void pack_free_fiber(struct fiber *fiber);

/* ---- guard.c ---- */

void guards_init(void);

/* Guards a stack for good, if the kernel can do so without a mapping. */
bool guard_install_lasting(char *base);

/* The same for each of these that has no guard. */
void guards_install_lasting(struct stack *stacks, size_t count);

/* Guards a fiber that is about to run, and that has been claimed. False if there is no room. */
bool guard_lend(struct fiber *fiber);

/* Takes back a lent guard, if any, from a fiber that is about to be discarded. */
void guard_reclaim(struct fiber *fiber);
