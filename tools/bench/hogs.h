/* Tasks that never wait and never end, and count their work. A process has one set of them. */
#ifndef CEDE_BENCH_HOGS_H
#define CEDE_BENCH_HOGS_H

#include "bench.h"

/* A call-free loop. Every side runs this same machine code, so that their counts compare. */
void hog_spin(void *hog);

/* A loop that is nearly always inside malloc or free, often with an arena's lock held. */
void hog_allocate(void *hog);

/* For a body written elsewhere, after each of its rounds. */
void hog_count_round(void *hog);

/* Starts `count` hogs, each by start(body, ...). */
void hogs_start(long count, void (*body)(void *), void (*start)(void (*)(void *), void *));

bool hogs_have_all_run(void);

/* Starts hogs, sleeps for the window, and reports their rounds per µs and per second, and how evenly they shared. */
void hogs_measure(long count, void (*body)(void *), void (*start)(void (*)(void *), void *));

#endif
