/* The rules of the contract other than the bounded wait, each of which gives one figure of a trial that has ended. */
#pragma once

#include "contract.h"
#include "judge.h"
#include "trial.h"

/* Adds to the result a figure for each rule that the scenario allows to be judged. The series must be sorted. */
void rules_apply(const struct board *board, const struct load *load, struct result *result);
