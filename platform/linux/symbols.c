/* Reading modules' symbols without dlsym, whose lock a constructor holds while it waits for a task. */
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "platform/linux/syscall.h"

/* ---- Functions, from the tables in memory ---- */

struct dynamic_tables {
    const ElfW(Sym) * symbols;
    const char *names;
    const uint32_t *hash;
};

static struct dynamic_tables read_dynamic(const ElfW(Dyn) * entry, uintptr_t bias)
{
    struct dynamic_tables tables = {0};
    for (; entry->d_tag != DT_NULL; entry++) {
        /* The loader adds the bias only if the section is writable. */
        void *table = (void *)(entry->d_un.d_ptr + (entry->d_un.d_ptr < bias ? bias : 0));
        if (entry->d_tag == DT_SYMTAB) tables.symbols = table;
        if (entry->d_tag == DT_STRTAB) tables.names = table;
        if (entry->d_tag == DT_GNU_HASH) tables.hash = table;
    }
    return tables;
}

/* A GNU hash table is four words of header, a Bloom filter, the buckets, and a word for each symbol from the first that
 * is hashed. The low bit of that word ends a bucket's chain. */
static const ElfW(Sym) * find_exported(struct dynamic_tables tables, const char *name)
{
    if (!tables.hash || !tables.symbols || !tables.names || !tables.hash[0]) return NULL;
    uint32_t bucket_count = tables.hash[0], first_hashed = tables.hash[1], hash = 5381;
    const uint32_t *buckets = tables.hash + 4 + tables.hash[2] * (sizeof(ElfW(Addr)) / sizeof(uint32_t));
    for (const char *letter = name; *letter; letter++) hash = hash * 33 + (unsigned char)*letter;
    for (uint32_t index = buckets[hash % bucket_count]; index; index++) {
        if (!strcmp(tables.names + tables.symbols[index].st_name, name)) return &tables.symbols[index];
        if (buckets[bucket_count + index - first_hashed] & 1) break;
    }
    return NULL;
}

static const ElfW(Phdr) * find_segment(const struct dl_phdr_info *module, ElfW(Word) type)
{
    for (const ElfW(Phdr) *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum; segment++)
        if (segment->p_type == type) return segment;
    return NULL;
}

struct function_search {
    struct span module;
    const char *name;
    void *found;
};

static int search_module(struct dl_phdr_info *module, size_t size, void *arg)
{
    (void)size;
    struct function_search *search = arg;
    const ElfW(Phdr) *dynamic = find_segment(module, PT_DYNAMIC);
    uintptr_t bias = module->dlpi_addr;
    if (!dynamic || !span_holds(search->module, bias + dynamic->p_vaddr)) return 0;
    const ElfW(Sym) *symbol = find_exported(read_dynamic((void *)(bias + dynamic->p_vaddr), bias), search->name);
    if (symbol && symbol->st_shndx != SHN_UNDEF) search->found = (void *)(bias + symbol->st_value);
    return 1;
}

void *os_module_function(uintptr_t address, const char *name)
{
    struct function_search search = {os_module_around(address), name, NULL};
    dl_iterate_phdr(search_module, &search);
    return search.found;
}

/* ---- Thread-locals ---- */

struct block_list {
    struct tls_block *blocks;
    size_t count, capacity;
};

static int list_block(struct dl_phdr_info *module, size_t size, void *arg)
{
    (void)size;
    struct block_list *list = arg;
    const ElfW(Phdr) *tls = find_segment(module, PT_TLS);
    if (!tls || !tls->p_memsz) return 0;
    list->blocks[list->count++] = (struct tls_block){module->dlpi_addr + find_segment(module, PT_LOAD)->p_vaddr,
                                                     module->dlpi_tls_modid, NULL, tls->p_memsz};
    return list->count == list->capacity;
}

/* The ABI's call, which takes a module's id and an offset, and allocates the block if the thread has none yet. */
void *__tls_get_addr(size_t *index); // NOLINT(bugprone-reserved-identifier)

size_t os_tls_blocks(struct tls_block *blocks, size_t capacity)
{
    struct block_list list = {blocks, 0, capacity};
    dl_iterate_phdr(list_block, &list);
    for (size_t i = 0; i < list.count; i++) blocks[i].start = __tls_get_addr((size_t[]){blocks[i].id, 0});
    return list.count;
}

/* ---- Names, from the tables in modules' files ---- */

struct symbol_search {
    unsigned type;
    uintptr_t value; /* as the file has it */
    char *name;
    size_t name_size;
    struct span extent; /* empty unless it is found */
};

static bool is_in_file(size_t file_size, size_t offset, size_t size)
{
    return offset <= file_size && size <= file_size - offset;
}

static void search_file(const char *file, size_t size, struct symbol_search *search)
{
    const ElfW(Ehdr) *header = (const void *)file;
    if (size < sizeof *header || !is_in_file(size, header->e_shoff, header->e_shnum * sizeof(ElfW(Shdr)))) return;
    const ElfW(Shdr) *sections = (const void *)(file + header->e_shoff);
    for (const ElfW(Shdr) *table = sections; table < sections + header->e_shnum; table++) {
        if ((table->sh_type != SHT_SYMTAB && table->sh_type != SHT_DYNSYM) || table->sh_link >= header->e_shnum)
            continue;
        const ElfW(Shdr) *names = &sections[table->sh_link];
        if (!is_in_file(size, table->sh_offset, table->sh_size) || !is_in_file(size, names->sh_offset, names->sh_size))
            continue;
        const ElfW(Sym) *symbol = (const void *)(file + table->sh_offset);
        for (size_t left = table->sh_size / sizeof *symbol; left; left--, symbol++) {
            struct span extent = {symbol->st_value, symbol->st_value + symbol->st_size};
            if (ELF64_ST_TYPE(symbol->st_info) != search->type || symbol->st_shndx == SHN_UNDEF) continue;
            if (!span_holds(extent, search->value) || symbol->st_name >= names->sh_size) continue;
            search->extent = extent;
            (void)snprintf(search->name, search->name_size, "%.*s", (int)(names->sh_size - symbol->st_name),
                           file + names->sh_offset + symbol->st_name);
            return;
        }
    }
}

/* An upgrade may have put another file at the path. The headers give the size of every segment. */
static bool is_loaded_at(const char *file, size_t size, uintptr_t start)
{
    const ElfW(Ehdr) *header = (const void *)file;
    if (size < sizeof *header || memcmp(file, (void *)start, sizeof *header) != 0) return false;
    size_t length = header->e_phnum * sizeof(ElfW(Phdr));
    return is_in_file(size, header->e_phoff, length) &&
           memcmp(file + header->e_phoff, (char *)start + header->e_phoff, length) == 0;
}

static void search_file_of(uintptr_t module, struct symbol_search *search)
{
    uintptr_t in_file, start = os_module_around(module).begin;
    const char *path = os_module_locate(module, &in_file);
    long fd = SYSCALL(SYS_openat, AT_FDCWD, *path ? path : "/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (fd < 0) return;
    struct stat status = {0};
    SYSCALL(SYS_fstat, fd, &status);
    size_t size = (size_t)status.st_size;
    long file = SYSCALL(SYS_mmap, NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    os_close((int)fd);
    if (file < 0) return;
    if (!*path || is_loaded_at((const char *)file, size, start)) search_file((const char *)file, size, search);
    os_unmap((void *)file, size);
}

struct tls_variable os_tls_variable(uintptr_t module, size_t offset)
{
    uintptr_t word = offset & -sizeof(uintptr_t);
    struct tls_variable variable = {0};
    struct symbol_search search = {STT_TLS, offset, variable.name, sizeof variable.name, {0}};
    search_file_of(module, &search);
    variable.extent = search.extent.end ? search.extent : (struct span){word, word + sizeof word};
    return variable;
}

bool os_function_name(uintptr_t address, char *name, size_t size)
{
    struct symbol_search search = {.type = STT_FUNC, .name = name, .name_size = size};
    *name = 0;
    os_module_locate(address, &search.value);
    search_file_of(address, &search);
    return *name;
}
