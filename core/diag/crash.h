/* Reports of crashes and of SIGQUIT. */
#pragma once

#include "core/base/base.h"

void crash_handlers_install(void);
