/* Stacks, each with a fiber on top and a guard at the bottom. */
#pragma once

#include "core/stack/fiber.h"

#define STACK_GUARD ((size_t)68 << 10)

enum { STACK_CLASSES = 2 * STACK_PACKABLE, STACKS_TAKEN_MAX = SPANS_AT_ONCE };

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

/* The base that the next stack up has, if it adjoins this fiber's. */
char *stack_base_above(const struct fiber *fiber);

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
