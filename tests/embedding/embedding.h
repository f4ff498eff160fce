/* Small programs and plugins that are linked as users link theirs, without the test runner.
 * test_embedding.c runs them under a time limit, which is what ends a wait that a bug makes endless. */
#pragma once

#include <err.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CHECK(condition) ((condition) ? (void)0 : errx(1, "%s:%d: failed: %s", __FILE__, __LINE__, #condition))

/* The body of a program or a plugin: main or the host calls it. */
void run_checks(void);

/* Runs tight loops until some have been preempted in each way, and ends them. It is a function for cede_run. */
void exercise_cede(void *unused);

#ifdef __cplusplus
}
#endif
