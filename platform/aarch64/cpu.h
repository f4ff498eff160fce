/* The inline part of platform.h for AArch64. */
#pragma once

#if defined(__aarch64__)

#include <stddef.h>
#include <stdint.h>

#define CPU_TLS_ABOVE_POINTER 1
#define CPU_CACHES_THREAD_POINTER 1
#define CPU_UNWINDER_CHECKS_READS 0

/* Here libunwind opens files to look for .debug_frame, stops at signed return addresses, and may cache a leaf function
 * as the outermost frame. */
#define CPU_HAS_QUICK_BACKTRACE 0

#define SIGNAL_ENTRY

static inline void cpu_relax(void)
{
    __asm__ volatile("isb" : : : "memory"); /* `yield` takes no time on most cores */
}

static inline uint64_t cpu_ticks(void)
{
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
}

static inline long cpu_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = a;
    register long x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d;
    register long x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
}

/* Valgrind knows a request by these rotations, which come full circle. */
static inline uintptr_t cpu_ask_valgrind(uintptr_t request, uintptr_t a, uintptr_t b)
{
    uintptr_t words[6] = {request, a, b};
    register uintptr_t answer __asm__("x3") = 0;
    register uintptr_t *x4 __asm__("x4") = words;
    __asm__ volatile("ror x12, x12, #3; ror x12, x12, #13; ror x12, x12, #51; ror x12, x12, #61; orr x10, x10, x10"
                     : "+r"(answer)
                     : "r"(x4)
                     : "cc", "memory");
    return answer;
}

/* The thread pointer must pass through a register, so each accessor overwrites it there. A task that is stopped before
 * that is at no safe point, and keeps its thread. */

static inline ptrdiff_t cpu_tls_offset(const void *address)
{
    ptrdiff_t offset;
    __asm__ volatile("mrs %0, tpidr_el0; sub %0, %1, %0" : "=&r"(offset) : "r"(address));
    return offset;
}

static inline uint32_t cpu_tls_load32(ptrdiff_t offset)
{
    uint64_t value;
    __asm__ volatile("mrs %0, tpidr_el0; ldr %w0, [%0, %1]" : "=&r"(value) : "r"(offset));
    return (uint32_t)value;
}

static inline uint64_t cpu_tls_load64(ptrdiff_t offset)
{
    uint64_t value;
    __asm__ volatile("mrs %0, tpidr_el0; ldr %0, [%0, %1]" : "=&r"(value) : "r"(offset));
    return value;
}

static inline void cpu_tls_store32(ptrdiff_t offset, uint32_t value)
{
    uint64_t scratch;
    __asm__ volatile("mrs %0, tpidr_el0; str %w1, [%0, %2]; mov %0, #0" : "=&r"(scratch) : "r"(value), "r"(offset));
}

static inline void cpu_tls_store64(ptrdiff_t offset, uint64_t value)
{
    uint64_t scratch;
    __asm__ volatile("mrs %0, tpidr_el0; str %1, [%0, %2]; mov %0, #0" : "=&r"(scratch) : "r"(value), "r"(offset));
}

/* The slot is defined in switch.S. */
static inline ptrdiff_t cpu_self_offset(void)
{
    ptrdiff_t offset;
    __asm__("adrp %0, :gottprel:cpu_self_slot; ldr %0, [%0, #:gottprel_lo12:cpu_self_slot]" : "=r"(offset));
    return offset;
}

/* Here unw_is_signal_frame reads the code at an address that it has not checked, and is true one frame early. */
static inline uintptr_t cpu_signal_stub(void)
{
    extern const char cpu_signal_return[] __attribute__((visibility("hidden")));
    return (uintptr_t)cpu_signal_return;
}

/* FPCR. The exception flags are in another register. */
static inline uint64_t cpu_fp_modes(void)
{
    uint64_t modes;
    __asm__ volatile("mrs %0, fpcr" : "=r"(modes));
    return modes;
}

static inline void cpu_set_fp_modes(uint64_t modes)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(modes));
}

#endif
