/* Lines on stderr. They take no lock and allocate nothing, so they can be written while a queued thread holds
 * stdio's or malloc's lock. Each starts with "cede: "; a control character in it is shown as '?'. */
#pragma once

void report(const char *format, ...) __attribute__((format(printf, 1, 2)));

_Noreturn void report_fatal(const char *format, ...) __attribute__((format(printf, 1, 2), cold));
