/* The SIGURG handler. */
#pragma once

#include <stdbool.h>

void handler_install(void);
bool handler_is_installed(void);

/* Whether the settings, the sanitizer and the kernel let it send a task into the trampoline. */
bool handler_may_divert(void);

/* Makes sure that SIGURG reaches the handler, for a report. False if the program has replaced it. */
bool preempt_handler_is_ready(void);
