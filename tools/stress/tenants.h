/* Tenants: weighted groups of hogs, and the contract's rules for them. */
#pragma once

#include "contract.h"
#include "judge.h"
#include "trial.h"

/* In the trial's process: starts each hog in its tenant's group. */
void tenants_start(struct board *board, const struct scenario *scenario);

/* Fills in each tenant's part of the CPUs and its allowed gap, and returns the widest gap. */
int64_t tenants_plan(const struct board *board, const struct load *load, struct result *result);

/* Fills in the CPU time that each tenant had, and what it was due. */
void tenants_count(const struct board *board, struct result *result);
