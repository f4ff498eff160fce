/* Making the kernel refuse a system call, or letting the case answer for it. */
#pragma once

#include <stdatomic.h>

#include "tools/bench/without.h"

/* From now on, in every thread, the system call does nothing and fails with `error`, or reports success for 0. It is
 * refused only when argument number `argument`, counted from 0, has this value; or always, for ANY_ARGUMENTS. */
void refuse_system_call(int number, int argument, uint32_t value, int error);

/* From now on the system call kills the process. */
void forbid_system_call(int number);

typedef struct seccomp_notif_resp call_answer(const struct seccomp_data *call);

/* The answer that lets the kernel make the call. */
#define GO_AHEAD ((struct seccomp_notif_resp){.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE})

/* In this thread and those that it starts, the call waits for an answer from another thread. Once in a case. */
void intercept_system_call(int number, call_answer *answer);

/* An answer that keeps the call, and those behind it, waiting for as long as calls_are_held is set. */
call_answer hold_call;
extern atomic_bool calls_are_held;
