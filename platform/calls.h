/* Reading where calls and jumps go. The code must be readable. The rules at the top of platform.h apply. */
#pragma once

#include "platform/platform.h"

#if defined(__x86_64__)

/* A call pushes its return address, over that of the caller's call before. */
#define CPU_PUSHES_RETURN_ADDRESS 1

#define CALL_VIA_POINTER ((uintptr_t)1)

/* Of the call that returns here; 0 if none does. */
uintptr_t cpu_call_target(uintptr_t return_address);

/* Of a jump that lies between these two; 0 if there is none at `address`. The second knows only a PLT's. */
uintptr_t cpu_jump_target(uintptr_t address, uintptr_t end);
uintptr_t cpu_stub_target(uintptr_t address, uintptr_t end);

#else

/* Each callee keeps it at a depth of its own, where that of a call which is over looks as good as a live one. */
#define CPU_PUSHES_RETURN_ADDRESS 0

#endif
