/* What the sanitizers are told of stacks. Called only if there is one. */
#pragma once

#include "core/stack/fiber.h"

/* Each of the first two leaves the fiber with a clean stack and a new context. No thread may be on it. */
void sanitizers_add_fiber(struct fiber *fiber);
void sanitizers_renew_fiber(struct fiber *fiber);
void sanitizers_remove_fiber(struct fiber *fiber);
