/* What the user sees: tables or JSON on stdout, and progress on stderr if that is a terminal. */
#pragma once

#include "judge.h"

void report_progress(const struct scenario *scenario, int64_t elapsed, int64_t duration);
void report_progress_done(void);

/* The main table, a row at a time as scenarios end. */
void report_row(const struct result *result, const struct options *options, bool first);

/* The histograms and the verdict, after the last row. */
void report_summary(const struct result *results, int count);

void report_json(const struct result *results, int count, const struct options *options);
