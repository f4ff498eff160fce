/* Helpers for every test file. Each fails the case if it cannot do its job. */
#pragma once

#include <pthread.h>

#include "cede.h"
#include "tests/child.h"
#include "tests/runner.h"
#include "tests/sanitizers.h"
#include "tests/text.h"

#ifdef __cplusplus
extern "C" {
#endif

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* ---- Watching the process ---- */

/* A number from /proc/self/status: "Threads", without an emulator's own, or "VmRSS", which is in KiB. */
int64_t status_field(const char *name);

/* For test_needs_native. */
#define OWN_MEMORY_ACCOUNT "an account of resident memory in /proc that is the program's alone"
#define ADDRESS_SPACE_LIMIT "an RLIMIT_AS that takes effect"
#define MANY_TIMERS "a POSIX timer for each of more than 32 threads"

cede_stats read_stats(void);

int64_t clock_ns(clockid_t clock);

/* The CPU time of all the process's threads. */
int64_t process_cpu_ns(void);

/* ---- Taking things away ---- */

/* Lets the address space grow by only this much more; UNLIMITED lifts the limit. */
void limit_address_space_growth(int64_t bytes);

#define UNLIMITED INT64_C(-1)

/* Starts the runtime and then changes the user, after which /proc withholds much. Skips the case without root. */
void drop_root_after_start(void);

/* ---- Waiting ---- */

/* How long a test waits for what should happen at once: ample on a loaded machine, and inside a case's limit. */
#define PATIENCE (20 * CEDE_SEC)

/* A deadline that only a bug reaches. */
int64_t patient_deadline(void);

/* Waits, in cede_sleep, until the condition holds. */
#define EVENTUALLY(condition)                                                                                          \
    do {                                                                                                               \
        for (int64_t give_up_at = patient_deadline(); !(condition); cede_sleep(CEDE_MS))                               \
            if (cede_now() > give_up_at) fail_msg("never became true: %s", #condition);                                \
    } while (0)

/* ---- Computing ---- */

/* Uses this much CPU time without calling cede, even if the task changes threads meanwhile. */
void compute_for(int64_t cpu_ns);

/* Tasks in call-free loops, movable if test_movable is set. */
struct spinners;

struct spinners *spinners_start(int count);

/* How often one of them has been round its loop. */
uint64_t spinner_rounds(const struct spinners *spinners, int index);

/* Waits until each has been round its loop again. */
void spinners_await_progress(const struct spinners *spinners);

/* Ends them, waits for them and frees them. */
void spinners_stop(struct spinners *spinners);

/* ---- Starting work ---- */

/* Functions for tasks: one that returns at once, and one that adds 1 to an atomic_int. */
void return_at_once(void *unused);
void count_one(void *counter);

/* Starts a task in wg, movable if test_movable is set. */
void start_task(cede_wg *wg, cede_fn *fn, void *arg);

/* Waits for the tasks in wg. */
void join_tasks(cede_wg *wg);

/* A function for a task, whose argument points to a `void (*)(void)`. */
void call_body(void *body);

/* Runs the body under cede_run. */
void run_in_task(void (*body)(void));

enum crowd_kind { CROWD_OF_TASKS, CROWD_OF_THREADS, CROWD_MIXED, CROWD_KINDS };

/* Functions that run as tasks, on plain threads, or turn about as one and the other. */
struct crowd {
    int kind;
    unsigned started;
    cede_wg tasks;
    unsigned thread_count;
    struct crowd_thread {
        pthread_t id;
        cede_fn *fn;
        void *arg;
    } threads[32];
};

void crowd_start(struct crowd *crowd, cede_fn *fn, void *arg);

/* Waits for all that were started. The crowd can then be used again. */
void crowd_join(struct crowd *crowd);

/* Runs the statement that follows with a crowd of each kind. */
#define FOR_EACH_CROWD(name) for (struct crowd name = {0}; (name).kind < CROWD_KINDS; (name).kind++)

/* ---- Random numbers: the state is any seed, and the same seed gives the same numbers ---- */

uint64_t random_next(uint64_t *state);

uint64_t random_below(uint64_t *state, uint64_t bound);

/* A deadline made to race with other events: one that has passed, or one at most 100 us away. */
int64_t random_deadline(uint64_t *state);

/* ---- Programs ---- */

/* Runs a program of the build folder: run_built("examples/spin --wait", "CEDE_MAXPROCS=1", 10). The command is split
 * at spaces; `env` and `seconds` are as in child_options. */
struct child run_built(const char *command, const char *env, double seconds);

/* Fails, showing what the child printed, unless it exited with this status. */
void assert_exited(const struct child *child, int exit_code);

/* Fails, showing what the child printed, unless this signal ended it. */
void assert_died_by(const struct child *child, int signal);

#ifdef __cplusplus
}
#endif
