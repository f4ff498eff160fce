/* The inaccessible pages below each stack. */
#pragma once

#include "core/stack/stack.h"

void guards_init(void);

/* Guards a stack for good, if the kernel can do so without a mapping. */
bool guard_install_lasting(char *base);

/* The same for each of these that has no guard. */
void guards_install_lasting(struct stack *stacks, size_t count);

/* Guards a fiber that is about to run, and that has been claimed. False if there is no room. */
bool guard_lend(struct fiber *fiber);

/* Takes back a lent guard, if any, from a fiber that is about to be discarded. */
void guard_reclaim(struct fiber *fiber);
