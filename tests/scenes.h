/* Programs in trouble, for the tests of cede's reports. */
#pragma once

#include "tests/reports.h"
#include "tests/support.h"

/* For a function that a report must name: it keeps its own frame and its plain name. */
#if __has_attribute(noipa)
#define NAMED __attribute__((noipa))
#else
#define NAMED __attribute__((noinline, disable_tail_calls))
#endif

/* Put last in such a function, so that the call before it is no tail call. */
#define KEEP_FRAME() __asm__ volatile("")

/* A name that would break a line, a quoted string, a terminal or a JSON file; and how reports must show it. */
#define HOSTILE_NAME "a\"b\\c\nd\x1b[2J\xff%s\xe2\x80\xa8 é"
#define HOSTILE_NAME_SHOWN "a\\x22b\\x5cc\\x0ad\\x1b[2J\\xff%s\\xe2\\x80\\xa8 é"

/* For test_needs_native. */
#define PLACE_OF_A_SLEEPER "a /proc that says where the program's own threads sleep"
#define EXACT_THREAD_COUNT "a process with no threads but the program's"

/* Starts a task, movable if test_movable is set. */
void start_named(const char *name, cede_fn *fn, void *arg);

/* Likewise, and waits for it for ever. */
void run_named(const char *name, cede_fn *fn, void *arg);

/* Functions for tasks, which add 1 to `arrivals` and never return. `spin_for_ever` calls nothing. */
void spin_for_ever(void *unused);
void spin_below(void *unused); /* in spin_for_ever, below a frame of its own */
void spin_in_section(void *unused);
void yield_for_ever(void *unused);
void park_for_ever(void *unused);

/* Leaves group 1, with the hostile name, weight 7 and a limit of 0.002, once it has run and been throttled. */
void start_throttled_group(void);

#define THROTTLED_GROUP "\": weight 7, limit 0.002 CPUs, CPU time [1-9][0-9.]* ms, throttled for [1-9][0-9.]* ms$"

void arrive(void);

/* Waits until there have been this many arrivals in all. */
void await_arrivals(int count);

/* Runs the scene in a child process, with `env` as in child_options. */
struct child play(void (*scene)(void *), void *arg, const char *env);
