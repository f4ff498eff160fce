/* Naming the functions of many backtraces. A look-up reads the module's file, so each function is looked up once. */
#pragma once

#include "core/diag/backtrace_text.h"

enum { SYMBOL_SIZE = 256 };

/* Call this before each batch, since another library may have taken the place of one that was unloaded. */
void function_names_refresh(void);

/* Under backtraces_run: the name of the function that holds the address; failing that "module+0xOFFSET" of its
 * start, or "[unknown]". The text lasts until the next call. */
const char *function_name_at(uintptr_t address);
