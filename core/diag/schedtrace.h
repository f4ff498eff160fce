/* CEDE_DEBUG=schedtrace. */
#pragma once

#include "core/base/base.h"

void schedtrace_print(int64_t elapsed);
