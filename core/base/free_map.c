#include "core/base/free_map.h"

void free_map_init(struct free_map *map, void *items, size_t item_size, size_t item_count, uint64_t *bits,
                   bool all_free)
{
    *map = (struct free_map){items, bits, (uint32_t)item_size, (uint32_t)item_count,
                             .free_count = all_free ? (uint32_t)item_count : 0};
    for (size_t first = 0; first < item_count; first += 64)
        bits[first / 64] = all_free ? UINT64_MAX >> (64 - min64(64, (int64_t)(item_count - first))) : 0;
}

void *free_map_take(struct free_map *map)
{
    ASSERT(map->free_count);
    while (!map->bits[map->first_word]) map->first_word++;
    uint64_t *word = &map->bits[map->first_word];
    size_t index = map->first_word * 64 + (size_t)__builtin_ctzll(*word);
    *word &= *word - 1;
    map->free_count--;
    return map->items + index * map->item_size;
}

static bool is_free(const struct free_map *map, size_t index)
{
    return map->bits[index / 64] >> (index % 64) & 1;
}

void free_map_put(struct free_map *map, void *item)
{
    uint32_t index = (uint32_t)((char *)item - map->items) / map->item_size;
    ASSERT(index < map->item_count && !is_free(map, index));
    map->bits[index / 64] |= UINT64_C(1) << (index % 64);
    map->free_count++;
    if (index / 64 < map->first_word) map->first_word = index / 64;
}

void free_map_discard(const struct free_map *map)
{
    uintptr_t page = os_page_size(), items = (uintptr_t)map->items;
    for (size_t first = 0, end; first < map->item_count; first = end + 1) {
        for (end = first; end < map->item_count && is_free(map, end);) end++;
        uintptr_t from = (items + first * map->item_size + page - 1) & -page;
        uintptr_t to = (items + end * map->item_size) & -page;
        if (from < to) os_discard((void *)from, to - from);
    }
}
