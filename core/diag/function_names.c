/* libunwind's look-up is not used here: it reads /proc/self/maps for each name, and that may list every stack. */
#include "core/diag/function_names.h"

#include <stdio.h>
#include <string.h>

#include "core/diag/watchdog.h"

#define UNKNOWN "[unknown]"

enum { INDEX_BITS = 15, ADDRESSES_MAX = 1 << (INDEX_BITS - 1), TEXT_SIZE = 1 << 20 };

/* It has the addresses that were asked for, and the starts of their functions. When it is full it starts afresh. */
static struct {
    size_t address_count, text_used;
    struct entry {
        uintptr_t address;
        const char *name; /* null in an empty entry */
    } index[1 << INDEX_BITS];
    char text[TEXT_SIZE];
} known;

static void forget(void)
{
    memset(known.index, 0, sizeof known.index);
    known.address_count = known.text_used = 0;
}

void function_names_refresh(void)
{
    static uint64_t unloads_seen;
    uint64_t unloads = backtraces_can_be_had() ? os_modules_unloaded() : unloads_seen;
    if (unloads == unloads_seen) return;
    unloads_seen = unloads;
    forget();
    backtraces_forget_modules();
}

static struct entry *entry_for(uintptr_t address)
{
    size_t slot = hash_bits(address, INDEX_BITS);
    while (known.index[slot].name && known.index[slot].address != address) slot = (slot + 1) % (1 << INDEX_BITS);
    return &known.index[slot];
}

static const char *remember(uintptr_t address, const char *name)
{
    *entry_for(address) = (struct entry){address, name};
    known.address_count++;
    return name;
}

/* Puts the name at the end of the text. */
static void describe(void *function)
{
    char *name = known.text + known.text_used, module[NAME_SHOWN];
    uintptr_t in_file;
    if (os_function_name((uintptr_t)function, name, SYMBOL_SIZE)) return;
    module_show(module, os_module_locate((uintptr_t)function, &in_file));
    (void)snprintf(name, SYMBOL_SIZE, "%.200s+%#lx", module, in_file);
}

const char *function_name_at(uintptr_t address)
{
    const char *name = entry_for(address)->name;
    if (name) return name;
    if (!backtraces_can_be_had() || !os_module_around(address).end) return UNKNOWN;
    if (known.address_count >= ADDRESSES_MAX || TEXT_SIZE - known.text_used < SYMBOL_SIZE) forget();
    uintptr_t function = backtrace_function(address);
    name = entry_for(function)->name;
    if (name) return remember(address, name);

    if (!watchdog_try(describe, (void *)function)) return UNKNOWN; /* the module may be unloaded meanwhile */
    name = known.text + known.text_used;
    known.text_used += strlen(name) + 1;
    return remember(address, remember(function, name));
}
