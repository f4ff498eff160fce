/* Small blocks for code that may not call malloc, whose lock a queued thread may hold. They are never unmapped. */
#pragma once

#include <stddef.h>

#define BLOCK_SIZE_MAX ((size_t)16 << 10)

/* Aligned to a cache line, and not zeroed. Null when out of memory, or past BLOCK_SIZE_MAX. */
void *block_alloc(size_t size);

void block_free(void *block, size_t size);
