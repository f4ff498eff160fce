/* Catching the program's signals. The rules of platform.h hold. */
#pragma once

#include "platform/platform.h"

/* As os_signal_handle, but no sanitizer comes in between: TSan would put the handler off until its thread next called
 * the C library, which a waiting thread never does. Takes the loader's lock. */
int os_signal_catch(int signal, signal_handler *handler, struct sigaction *before);

/* Undoes that, unless the program has set another action since. */
void os_signal_release(int signal, signal_handler *handler, const struct sigaction *before);

/* Sends the signal to this thread. */
void os_signal_raise(int signal);

int os_process_id(void);

/* An fd that is readable while one of its signals, of which it has none at first, is pending. */
int os_signalfd_open(void);
void os_signalfd_set(int signalfd, signal_mask signals);

/* Takes a batch of the pending signals, and says which they were. */
signal_mask os_signalfd_take(int signalfd);

/* Makes an eventfd unreadable until it is next signalled. */
void os_eventfd_clear(int eventfd);
