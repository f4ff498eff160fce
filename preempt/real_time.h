#pragma once

/* On each M's thread. */
void real_time_thread_begins(void);
void real_time_thread_ends(void);

/* In the SIGURG handler, with each signal of cede's. */
void real_time_on_signal(void);
