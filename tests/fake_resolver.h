/* The tests' own getaddrinfo, so that no query leaves the process. It knows "localhost", and these:
 *   NAME.test       the addresses last given to resolver_answer
 *   silent.test     EAI_AGAIN
 *   slow*.test      as NAME.test, but it blocks its thread until resolver_release
 *   system.test     what the C library finds for "localhost"; for use in a private network
 * Any other name has no address. */
#pragma once

#include <stdatomic.h>

/* Numeric hosts, with spaces between them. */
void resolver_answer(const char *hosts);

void resolver_release(void);

/* Calls that have begun, and that have ended. */
extern atomic_int resolver_calls, resolver_returns;
