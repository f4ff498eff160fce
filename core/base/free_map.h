/* Which items of an array are free, as a bit for each. Nothing is kept in a free item, so its page can be given back.
 * The caller does the locking. */
#pragma once

#include "core/base/base.h"

struct free_map {
    char *items;
    uint64_t *bits;
    uint32_t item_size, item_count;
    uint32_t free_count;
    uint32_t first_word; /* no earlier one has a bit set */
};

#define FREE_MAP_WORDS(item_count) (((item_count) + 63) / 64)

/* `bits` has room for FREE_MAP_WORDS(item_count). */
void free_map_init(struct free_map *map, void *items, size_t item_size, size_t item_count, uint64_t *bits,
                   bool all_free);

/* The free item with the lowest address; there must be one. */
void *free_map_take(struct free_map *map);

void free_map_put(struct free_map *map, void *item);

/* Gives back each page that holds only free items. It stays mapped, and reads as zero. */
void free_map_discard(const struct free_map *map);
