/* CEDE_DEBUG=hogreport. */
#pragma once

#include "core/base/base.h"

void hogs_look(int64_t now);
