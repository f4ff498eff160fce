/* The lines that the runtime has written so far to the case's own stderr, which the runner keeps in a file. */
#pragma once

/* Waits for a line that contains `part`, and fails if there is more than one. */
void expect_one_report(const char *part);
