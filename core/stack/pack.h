/* Giving back the stack pages of packable tasks that wait for long. */
#pragma once

#include "core/stack/stack.h"

/* By a packable task, inside the runtime: others will write to this word. If it lies on the task's stack, the task is
 * not packed until it has found the word zero, as it parks or in pack_review_holds. */
void pack_hold_until_zero(struct fiber *fiber, const _Atomic int64_t *word);

/* By the task, inside the runtime, before such a word's memory is used for something else. */
void pack_review_holds(struct fiber *fiber);

/* By a task that is about to park. */
void pack_offer(struct fiber *fiber);

/* For a fiber that has been claimed and is marked as packed. It may lack its guard afterwards. */
void pack_restore(struct fiber *fiber);

/* Spawner only. The first packs some of the tasks that have waited long enough, and returns when to call again; the
 * second frees a packable fiber whose stack has gone. */
int64_t pack_some(int64_t now);
void pack_free_fiber(struct fiber *fiber);
