/* Writing the samples for CEDE_PROFILE. */
#pragma once

#include "core/base/base.h"

void profile_open(void);

/* For the reporter. */
void profile_drain(int64_t now);
void profile_close(void);
