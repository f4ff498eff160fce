#pragma once

#include <stddef.h>

/* Once, when the runtime's threads have started. */
void main_exit_note_start(size_t tls_size);
