/* A group's weight, limit and budget. */
#pragma once

#include "core/sync/group.h"

/* If they are not, one line names the field. */
bool group_cpu_options_are_valid(const cede_group_opts *opts);

/* Inside the runtime: gives a new group its CPU group. False when out of memory. */
bool group_cpu_set_up(cede_group *group, const cede_group_opts *opts, struct task *self);
