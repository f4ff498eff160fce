/* What the loader knows of the program and its libraries. */
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <stdlib.h>
#include <sys/auxv.h>

#include "platform/platform.h"

/* The smallest page, and more than glibc's control block or its spare room for thread-locals. */
#define STORAGE_SLACK ((uintptr_t)4096)

static atomic_size_t tls_size;

struct search {
    uintptr_t address;
    struct span found;
    const char *path;
    uintptr_t bias;
};

static int match_module(struct dl_phdr_info *module, size_t size, void *arg)
{
    (void)size;
    struct search *search = arg;
    struct span span = {UINTPTR_MAX, 0};
    for (const ElfW(Phdr) *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        if (segment->p_type != PT_LOAD) continue;
        uintptr_t begin = module->dlpi_addr + segment->p_vaddr;
        if (begin < span.begin) span.begin = begin;
        if (begin + segment->p_memsz > span.end) span.end = begin + segment->p_memsz;
    }
    if (!span.end || !span_holds(span, search->address)) return 0;
    search->found = span;
    search->bias = module->dlpi_addr;
    search->path = module->dlpi_name;
    return 1;
}

static struct search find_module(uintptr_t address)
{
    struct search search = {.address = address, .path = ""};
    dl_iterate_phdr(match_module, &search);
    return search;
}

struct span os_module_around(uintptr_t address)
{
    return find_module(address).found;
}

const char *os_module_locate(uintptr_t address, uintptr_t *in_file)
{
    struct search search = find_module(address);
    *in_file = address - search.bias;
    return search.path;
}

static int read_unloads(struct dl_phdr_info *module, size_t size, void *count)
{
    (void)size;
    *(uint64_t *)count = module->dlpi_subs;
    return 1;
}

uint64_t os_modules_unloaded(void)
{
    uint64_t count = 0;
    dl_iterate_phdr(read_unloads, &count);
    return count;
}

void os_module_pin(void)
{
    const char *path = find_module((uintptr_t)os_module_pin).path;
    if (*path) dlopen(path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE); /* the program itself has no path */
}

static void *look_up(void *scope, const char *name)
{
    void *symbol = dlsym(scope, name);
    if (!symbol) dlerror(); /* or the program would find this failure as its own */
    return symbol;
}

void *os_symbol(const char *name)
{
    return look_up(RTLD_DEFAULT, name);
}

void *os_symbol_after_cede(const char *name)
{
    return look_up(RTLD_NEXT, name);
}

static int add_tls_size(struct dl_phdr_info *module, size_t size, void *total)
{
    (void)size;
    for (const ElfW(Phdr) *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum; segment++)
        if (segment->p_type == PT_TLS) *(size_t *)total += segment->p_memsz + segment->p_align;
    return 0;
}

size_t os_modules_tls_size(void)
{
    size_t total = 0;
    dl_iterate_phdr(add_tls_size, &total);
    atomic_store(&tls_size, total);
    return total;
}

struct span os_thread_storage(void *outermost_frame)
{
    /* glibc puts both above the stack, at the end of the same mapping. Which comes first depends on the CPU. */
    uintptr_t beyond = (uintptr_t)__builtin_thread_pointer() + STORAGE_SLACK;
    if (CPU_TLS_ABOVE_POINTER) beyond += atomic_load(&tls_size);
    return (struct span){(uintptr_t)outermost_frame, beyond & -STORAGE_SLACK};
}

void os_system_modules(struct span modules[SYSTEM_MODULES])
{
    modules[0] = os_module_around((uintptr_t)gnu_get_libc_version());
    modules[1] = os_module_around(getauxval(AT_BASE));
    modules[2] = os_module_around((uintptr_t)malloc);
}
