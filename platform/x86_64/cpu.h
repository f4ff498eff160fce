/* The inline part of platform.h for x86-64. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define CPU_TLS_ABOVE_POINTER 0
#define CPU_CACHES_THREAD_POINTER 0
#define CPU_HAS_QUICK_BACKTRACE 1
#define CPU_UNWINDER_CHECKS_READS 1

/* For a function that is entered through a signal frame. qemu-user 7.2 puts those 8 bytes off the usual alignment. */
#define SIGNAL_ENTRY __attribute__((force_align_arg_pointer))

static inline void cpu_relax(void)
{
    __builtin_ia32_pause();
}

static inline uint64_t cpu_ticks(void)
{
    return __builtin_ia32_rdtsc();
}

static inline long cpu_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

/* Valgrind knows a request by these rotations, which come full circle. */
static inline uintptr_t cpu_ask_valgrind(uintptr_t request, uintptr_t a, uintptr_t b)
{
    uintptr_t words[6] = {request, a, b}, answer = 0;
    __asm__ volatile("rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi; xchgq %%rbx, %%rbx"
                     : "+d"(answer)
                     : "a"(words)
                     : "cc", "memory");
    return answer;
}

static inline ptrdiff_t cpu_tls_offset(const void *address)
{
    return (const char *)address - (const char *)__builtin_thread_pointer();
}

static inline uint32_t cpu_tls_load32(ptrdiff_t offset)
{
    uint32_t value;
    __asm__ volatile("movl %%fs:(%1), %0" : "=r"(value) : "r"(offset));
    return value;
}

static inline uint64_t cpu_tls_load64(ptrdiff_t offset)
{
    uint64_t value;
    __asm__ volatile("movq %%fs:(%1), %0" : "=r"(value) : "r"(offset));
    return value;
}

static inline void cpu_tls_store32(ptrdiff_t offset, uint32_t value)
{
    __asm__ volatile("movl %0, %%fs:(%1)" : : "r"(value), "r"(offset));
}

static inline void cpu_tls_store64(ptrdiff_t offset, uint64_t value)
{
    __asm__ volatile("movq %0, %%fs:(%1)" : : "r"(value), "r"(offset));
}

/* The slot is defined in switch.S. */
static inline ptrdiff_t cpu_self_offset(void)
{
    ptrdiff_t offset;
    __asm__("movq cpu_self_slot@gottpoff(%%rip), %0" : "=r"(offset));
    return offset;
}

static inline uintptr_t cpu_signal_stub(void)
{
    return 0;
}

/* MXCSR's control bits, and above them the x87 control word. */
static inline uint64_t cpu_fp_modes(void)
{
    uint32_t mxcsr;
    uint16_t x87;
    __asm__ volatile("stmxcsr %0; fnstcw %1" : "=m"(mxcsr), "=m"(x87));
    return (mxcsr & ~0x3fU) | (uint64_t)x87 << 32;
}

static inline void cpu_set_fp_modes(uint64_t modes)
{
    uint32_t mxcsr = (uint32_t)modes;
    uint16_t x87 = (uint16_t)(modes >> 32);
    __asm__ volatile("ldmxcsr %0; fnclex; fldcw %1" : : "m"(mxcsr), "m"(x87));
}
