/* Lines on stderr. They take no lock and allocate nothing, so sysmon and the handler may use them while a queued
 * thread holds stdio's or malloc's lock. Each starts with "cede: "; a control character in it is shown as '?'. */
#pragma once

#include <stdatomic.h>

void report(const char *format, ...) __attribute__((format(printf, 1, 2)));

_Noreturn void report_fatal(const char *format, ...) __attribute__((format(printf, 1, 2), cold));

/* Reports only the first time that this line of code is reached. */
#define REPORT_ONCE(...)                                                                                               \
    do {                                                                                                               \
        static atomic_flag reported = ATOMIC_FLAG_INIT;                                                                \
        if (!atomic_flag_test_and_set(&reported)) report(__VA_ARGS__);                                                 \
    } while (0)
