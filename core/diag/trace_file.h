/* Writing what the Ps have recorded for CEDE_TRACE. */
#pragma once

#include "core/base/base.h"

void trace_open(void);

/* For the reporter. */
void trace_drain(void);
void trace_close(void);
