/* Storms: several tasks repeat a round that checks itself, until enough preemptions or waits have landed in it.
 * The caller watches from cede_sleep; so if it is a task, it also keeps borrowing the storm's Ps. */
#pragma once

#include "tests/support.h"

#ifdef __cplusplus
extern "C" {
#endif

#define SHORT_SLICE "CEDE_SLICE=200us"
/* Outlasts any case, so that no P comes free by preemption. */
#define ENDLESS_SLICE "CEDE_SLICE=60s"

/* `random` is the task's own seeded state. */
typedef void storm_round(uint64_t *random);

/* Runs the round in tasks, movable if test_movable is set, until `enough` holds and each task has been round. */
void storm_until(storm_round *round, bool (*enough)(void));

/* Waits until signals have entered the trampoline `count` more times. */
void await_trampoline_entries(uint64_t count);

/* Whether many tasks have been stopped by a signal and queued with their threads. */
bool often_kept_thread(void);

/* Whether the trampoline has been entered many times, to give way in either manner. */
bool often_preempted(void);

/* As often_preempted, but movable tasks must have been switched in place. */
bool often_switched(void);

/* Spins for some tens of microseconds in the test program's own code, with no address left in any register. Fails
 * if the state of the CPU changes meanwhile. */
void hold_cpu_state(uint64_t *random);

/* Makes one waiting call of a random kind. Now and then it blocks the thread first, so that the Ps change threads. */
void wait_somehow(uint64_t *random);

/* Whether wait_somehow has often come back on another thread. */
bool often_moved(void);

/* Blocks the thread in nanosleep, which must not be interrupted. */
void raw_sleep(int64_t ns);

/* Waits for many more entries to the trampoline, and fails if the process used more than one CPU meanwhile. */
void expect_turns_on_one_cpu(void);

/* These two act on the calling thread. */
void block_signal(int number);
bool signal_is_blocked(int number);

#ifdef __cplusplus
}
#endif
