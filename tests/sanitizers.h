/* Cases in a build configured with --sanitize. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

enum { ASAN = 1, TSAN = 2 };

/* Skips the case under any of these, for want of something that they take away. */
void test_not_under(int sanitizers, const char *missing_feature);

#define GLIBC_MALLOC "glibc's own malloc"
#define ROOM_TO_LIMIT "an address space to limit, without a sanitizer's mappings"
#define PREEMPTION_BY_SIGNAL "preemption by signal, which is off under TSan"
#define MOVING "movable tasks, which a sanitizer turns off"

#ifdef __cplusplus
}
#endif
