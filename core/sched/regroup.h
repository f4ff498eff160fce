/* Changing how a group competes, while its tasks run. The caller is inside the runtime, and holds no lock unless a
 * comment says so. */
#pragma once

#include "core/sched/cpu_group.h"

/* Each changes one of the two, and says whether there was the memory for it. The limit is in LIMIT_OF_ONE_CPUs. */
bool cpu_group_set_weight(struct cpu_group *group, uint32_t weight);
bool cpu_group_set_limit(struct cpu_group *group, int64_t limit);

/* Has `on_spent` called once, with no lock held, when the group has used that much. */
void cpu_group_set_budget(struct cpu_group *group, int64_t budget, void (*on_spent)(struct cpu_group *));

bool cpu_groups_have_budgets(void);

/* For a group that has been cancelled: lets this many tasks end soon. The tree of groups may be locked. */
void cpu_group_forgive(struct cpu_group *group, int64_t tasks);

/* For a group that is being freed: its tasks fall to its parent. Releases the group's own reference. */
void cpu_group_retire(struct cpu_group *group);

/* Under the scheduler's lock: moves the tasks in the share's policy that belong in another. */
void share_send_strays_home(struct share *share, int64_t now);
