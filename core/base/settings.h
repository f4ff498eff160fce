/* The CEDE_* environment variables. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STACK_SIZE_MAX ((size_t)1 << 30)

struct settings {
    int procs;               /* CEDE_MAXPROCS; 0 when the user gave none */
    int64_t slice;           /* CEDE_SLICE */
    size_t stack_size;       /* CEDE_STACK */
    size_t run_stack_size;   /* CEDE_STACK, for cede_run */
    int max_threads;         /* CEDE_MAXTHREADS */
    bool async_preempt;      /* not asyncpreemptoff */
    bool container_procs;    /* containermaxprocs */
    bool update_procs;       /* updatemaxprocs */
    bool sched_detail;       /* scheddetail */
    bool check_thread_state; /* checkthreadstate */
    int64_t sched_trace;     /* schedtrace; 0 for off */
    int64_t hog_report;      /* hogreport; 0 for off */
    char trace_path[4096];   /* CEDE_TRACE; empty for off */
    char profile_path[4096]; /* CEDE_PROFILE; empty for off */
};

/* Written once, by settings_load, before any thread of the runtime exists. */
extern struct settings settings;

/* Reads the environment. A value that cannot be understood gets one line on stderr, and its default. */
void settings_load(void);
