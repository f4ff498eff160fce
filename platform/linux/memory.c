#include <linux/futex.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "platform/linux/syscall.h"

enum { ADVISE_POPULATE_WRITE = 23, ADVISE_DISCARD_LOCKED = 24, ADVISE_GUARD_INSTALL = 102 };
enum { PIDFD_OF_THIS_THREAD = -10000 }; /* since Linux 6.15 */
enum { SPARSE = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, AFRESH = SPARSE | MAP_FIXED };

static void *mapping_or_null(long result)
{
    return (unsigned long)result > -4096UL ? NULL : (void *)result;
}

static void *map(size_t size)
{
    return mapping_or_null(SYSCALL(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

size_t os_page_size(void)
{
    return getauxval(AT_PAGESZ);
}

void *os_map(size_t size)
{
    void *start = map(size);
    if (!start) return NULL;
    if (size >= HUGE_PAGE) SYSCALL(SYS_madvise, start, size, MADV_HUGEPAGE);
    SYSCALL(SYS_madvise, start, size, ADVISE_POPULATE_WRITE);
    return start;
}

void *os_remap(void *old, size_t old_size, size_t size)
{
    return old ? mapping_or_null(SYSCALL(SYS_mremap, old, old_size, size, MREMAP_MAYMOVE)) : map(size);
}

void os_forbid_huge_pages(void *start, size_t size)
{
    SYSCALL(SYS_madvise, start, size, MADV_NOHUGEPAGE);
}

/* After mlockall(MCL_FUTURE) the kernel backs all of a mapping as soon as it is writable, unless it has been told by
 * then to lock each page when it is touched. A mapping is locked if its pages cannot be discarded. */
static bool make_writable_sparsely(void *start, size_t size)
{
    os_forbid_huge_pages(start, size);
    if (SYSCALL(SYS_madvise, start, os_page_size(), MADV_DONTNEED) == -EINVAL && !system_calls_are_filtered())
        SYSCALL(SYS_mlock2, start, size, MLOCK_ONFAULT);
    return SYSCALL(SYS_mprotect, start, size, PROT_READ | PROT_WRITE) == 0;
}

void *os_map_sparse(size_t size)
{
    void *start = mapping_or_null(SYSCALL(SYS_mmap, NULL, size, PROT_NONE, SPARSE, -1, 0));
    if (!start || make_writable_sparsely(start, size)) return start;
    os_unmap(start, size);
    return NULL;
}

void *os_map_sparse_aligned(size_t size)
{
    size_t slack = size - os_page_size();
    char *mapped = os_map_sparse(size + slack);
    if (!mapped) return NULL;
    size_t below = -(uintptr_t)mapped & (size - 1);
    if (below) os_unmap(mapped, below);
    if (below < slack) os_unmap(mapped + below + size, slack - below);
    return mapped + below;
}

void os_map_afresh(void *start, size_t size)
{
    /* Readable throughout, for a dump that is looking at it. */
    SYSCALL(SYS_mmap, start, size, PROT_READ, AFRESH, -1, 0);
    if (!make_writable_sparsely(start, size)) SYSCALL(SYS_mmap, start, size, PROT_READ | PROT_WRITE, AFRESH, -1, 0);
}

void os_map_afresh_in_view(void *start, size_t size)
{
    (void)mmap(start, size, PROT_READ | PROT_WRITE, AFRESH, -1, 0);
    os_forbid_huge_pages(start, size);
}

void os_unmap(void *start, size_t size)
{
    SYSCALL(SYS_munmap, start, size);
}

bool os_is_readable(uintptr_t address)
{
    /* Compares the word, and wakes and moves no waiter. */
    uintptr_t word = address & -sizeof(int);
    long result = SYSCALL(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, word, 0);
    return result == 0 || result == -EAGAIN;
}

static int on_pages(long call, void *start, size_t size, int argument)
{
    uintptr_t mask = -os_page_size(), begin = (uintptr_t)start & mask, end = ((uintptr_t)start + size) & mask;
    return (int)SYSCALL(call, begin, end - begin, argument);
}

void os_discard(void *start, size_t size)
{
    if (on_pages(SYS_madvise, start, size, MADV_DONTNEED) == -EINVAL)
        on_pages(SYS_madvise, start, size, ADVISE_DISCARD_LOCKED);
}

bool os_has_light_guards(void)
{
    size_t size = os_page_size();
    void *page = map(size);
    if (!page) return false;
    /* An emulator may report success and install nothing, so have the kernel write to the page. */
    bool works = os_guard_light(page, size) == 0 && SYSCALL(SYS_clock_gettime, CLOCK_MONOTONIC, page) == -EFAULT;
    os_unmap(page, size);
    return works;
}

int os_guard_light(void *start, size_t size)
{
    return on_pages(SYS_madvise, start, size, ADVISE_GUARD_INSTALL);
}

static bool advise_many(const struct span *spans, size_t count, int advice)
{
    if (system_calls_are_filtered()) return false;
    struct iovec pages[SPANS_AT_ONCE];
    uintptr_t mask = -os_page_size(), total = 0;
    for (size_t i = 0; i < count; i++) {
        pages[i] = (struct iovec){(void *)(spans[i].begin & mask), (spans[i].end & mask) - (spans[i].begin & mask)};
        total += pages[i].iov_len;
    }
    return SYSCALL(SYS_process_madvise, PIDFD_OF_THIS_THREAD, pages, count, advice, 0) == (long)total;
}

bool os_guard_light_many(const struct span *spans, size_t count)
{
    return advise_many(spans, count, ADVISE_GUARD_INSTALL);
}

void os_populate_many(const struct span *spans, size_t count)
{
    advise_many(spans, count, ADVISE_POPULATE_WRITE);
}

int os_guard_heavy(void *start, size_t size, bool on)
{
    return on_pages(SYS_mprotect, start, size, on ? PROT_NONE : PROT_READ | PROT_WRITE);
}

size_t os_mappings_max(void)
{
    enum { BY_DEFAULT = 65530 };
    char text[16] = "";
    return read_start_of_file("/proc/sys/vm/max_map_count", text, sizeof text) > 0 ? strtoul(text, NULL, 10)
                                                                                   : BY_DEFAULT;
}
