/* Runs the real scheduling policy in virtual time, in place of the threads, the clocks and sysmon.
 *
 * Tasks are actors that follow a script. The simulator keeps what matters to the policy: a preempted task keeps its
 * thread unless it is movable, a slice runs on to the kernel's next tick, sysmon looks about once a millisecond, and
 * only some runs are timed. It leaves out that a task runs on for a moment after its P has been retaken. */
#pragma once

#include "core/sched/share.h"

#define SIM_SLICE (10 * CEDE_MS)
#define SIM_TICK (4 * CEDE_MS)
#define SIM_TURN (12 * CEDE_MS) /* the slice in whole ticks */

enum { SIM_PROCS_MAX = 64 };

struct actor;

/* Called when the actor has computed for as long as it asked to. It ends with one of the calls that are marked so. */
typedef void script(struct actor *self);

struct actor {
    struct task task;
    struct fiber fiber;
    struct share *share;
    script *script;
    int64_t compute; /* how much longer, until the script is called */

    /* For its script. */
    int kind, count;
    int64_t burst, pause;
    struct actor *partner;

    /* What it got. */
    int64_t cpu_time;
    int64_t last_wait, longest_wait;

    int64_t runnable_since, wakes_at;
    struct actor *next_actor, **link;
};

struct sim_counts {
    int64_t now;
    int threads_peak;
    size_t stacks_peak, alive;
    bool prints_runs;
    struct share *share; /* of the actors that no script starts; tests set it */
};

extern struct sim_counts sim;

void sim_begin(int procs, uint64_t seed);

/* Goes on until that time, or until no actor is left. */
void sim_run(int64_t until);

/* Counts each wait that is still going on as if it ended now. */
void sim_close_waits(void);

/* The largest part of its bound, five rounds and 50 ms, that any wait has taken. */
double sim_worst_wait(void);

/* Below `parent`, or the root if that is null. 0 CPUs is no limit. */
struct share *sim_new_share(struct share *parent, uint32_t weight, double cpus);

/* With that of the shares below it. */
int64_t sim_cpu_time(struct share *share);

/* Frees the actors and the shares. */
void sim_end(void);

/* From a script this is cede_go in a task; otherwise it is cede_go on a plain thread. */
struct actor *sim_start(script *script, int64_t compute);

void sim_wake(struct actor *parked);

/* One of these ends a script. Each but the last says how long the actor computes when it next runs. */
void sim_continue(int64_t compute);
void sim_sleep(int64_t duration, int64_t compute);
void sim_block_thread(int64_t duration, int64_t compute);
void sim_yield(int64_t compute);
void sim_park(int64_t compute);
void sim_exit(void);
