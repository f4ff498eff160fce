/* Reading the runtime's reports. The runner keeps a case's stderr in a file, so the case can read its own.
 * The texts last as long as the process. */
#pragma once

/* Waits for a line of cede's on stderr that contains `part`, and fails if there is more than one. */
void expect_one_report(const char *part);

/* All that has been written to a file, such as the case's own stderr. */
char *text_of(int fd);

/* Waits until the case's own stderr matches. */
void await_stderr(const char *pattern);

/* What cede_dump writes. */
char *dump_now(void);

/* The lines from the first that holds `part` to the next empty one: in a dump, a task and its backtrace. */
char *entry_of(const char *text, const char *part);

/* Patterns for one line of a backtrace, and for any lines at all. */
#define FRAME(function) "    " function "(\\+0x[0-9a-f]+)? \\([^ ]+\\+0x[0-9a-f]+\\)\n"
#define ANY_LINES "(.*\n)*"
