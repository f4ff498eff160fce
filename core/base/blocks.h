/* Small blocks for code that may not call malloc, whose lock a queued thread may hold. They are never unmapped, so a
 * stale one can be read; but it may hold anything. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define BLOCK_SIZE_MAX ((size_t)16 << 10)

/* Aligned to a cache line, and not zeroed. Null when out of memory, or past BLOCK_SIZE_MAX. */
void *block_alloc(size_t size);

void block_free(void *block, size_t size);

/* Gives back the pages of free blocks. Returns when to call again. Spawner only. */
int64_t blocks_trim(int64_t now);
