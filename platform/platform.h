/* Everything that cede asks of the system and the CPU.
 *
 * Unless a comment says otherwise, a call here takes no lock, allocates nothing, leaves errno alone, is no
 * cancellation point and may be made from a signal handler. Failure is a negative errno value. Times are
 * nanoseconds on CLOCK_MONOTONIC, and a deadline of INT64_MAX never comes. */
#pragma once

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Each CPU's header defines, inline:
 *   cpu_relax()                        a pause in a spin loop
 *   cpu_ticks()                        a counter that rises at a steady rate, and is cheaper to read than a clock
 *   cpu_syscall(number, a, ..., f)     a system call
 *   cpu_self_offset()                  where cpu_self's thread-local lies
 *   cpu_tls_offset(address)            where a thread-local lies, from the thread pointer
 *   cpu_tls_load32/64, _store32/64     a thread-local by its offset
 *   cpu_fp_modes(), cpu_set_fp_modes() the floating-point control bits
 *   cpu_signal_stub()                  where the trampoline returns to, if libunwind cannot be asked; else 0
 *   CPU_HAS_QUICK_BACKTRACE            whether the trampoline may use unw_backtrace; if not, it uses libgcc's unwinder
 *   cpu_ask_valgrind(request, a, b)    a client request; it does nothing and gives 0 on a real CPU
 *   CPU_UNWINDER_CHECKS_READS          whether unw_step survives a stack that holds nonsense
 *   CPU_TLS_ABOVE_POINTER              whether thread-locals lie above the thread pointer
 *   CPU_CACHES_THREAD_POINTER          whether compiled code keeps the thread pointer in a register across calls
 * None of the thread-local accessors leaves a pointer to the thread's storage in a register, where it would make
 * every later point of a movable task look unsafe. */
#if defined(__x86_64__)
#include "platform/x86_64/cpu.h"
#elif defined(__aarch64__)
#include "platform/aarch64/cpu.h"
#else
#error "cede runs on x86-64 and AArch64 only"
#endif

/* One pointer per thread; read afresh every time. */
static inline void *cpu_self(void)
{
    return (void *)cpu_tls_load64(cpu_self_offset());
}

static inline void cpu_set_self(void *self)
{
    cpu_tls_store64(cpu_self_offset(), (uintptr_t)self);
}

#define CACHE_LINE 64

/* For a variable that hot paths read. Unless its declaration says that it is in this module, it costs a register. */
#define HIDDEN __attribute__((visibility("hidden")))

struct span {
    uintptr_t begin, end;
};

static inline bool span_holds(struct span span, uintptr_t address)
{
    return address - span.begin < span.end - span.begin;
}

/* In a debug build: while this is on, a system call by the thread aborts. */
void os_forbid_system_calls(bool forbid);

/* ---- Contexts ---- */

/* Lays out, below `top`, a context that will call entry(arg), which must not return. Gives its stack pointer. */
void *cpu_context_make(void *top, void (*entry)(void *), void *arg);

/* Saves the caller's context and resumes `to`. *save is written last, with release order, when the old stack is no
 * longer in use: another thread may resume the context as soon as it sees the value. */
void cpu_switch(void *_Atomic *save, void *to);

/* Calls fn(arg) with the registers and the nearby stack cleared, and passes on the int that it may return. In a
 * backtrace this frame is cpu_scrubbed_return. */
int cpu_call_scrubbed(void (*fn)(void *), void *arg);
extern const char cpu_scrubbed_return[];

/* ---- Signal frames; `context` is a handler's third argument, or a copy made by frame_divert ---- */

uintptr_t frame_pc(const void *context);

/* The lowest address of the interrupted stack that may hold live data. */
uintptr_t frame_stack_floor(const void *context);

/* All the saved state, which frame_divert copies. */
struct span frame_span(const void *context);

/* Whether another thread could resume this state. */
bool frame_can_move(const void *context);

/* Copies the frame onto the interrupted stack, and rewrites the original so that the return from the signal calls
 * trampoline(copy) there with every signal blocked. When that returns, the interrupted code resumes from the copy. */
void frame_divert(void *context, void (*trampoline)(void *copy));

/* If the signal interrupted a system call that had done nothing, makes it fail with ECANCELED. A wait on a futex is
 * left to go on. */
void frame_cancel_system_call(void *context);

/* For an unwinder: each fills in a zeroed ucontext_t. One from a context that cpu_switch saved; one from the little
 * that is known of a thread asleep in the kernel. */
void frame_from_saved(void *context, const void *sp);
void frame_from_registers(void *context, uintptr_t pc, uintptr_t sp, uintptr_t frame_pointer);

/* ---- Time ---- */

int64_t os_now(void);

/* The period of the kernel's tick, on which CPU timers fire. */
int64_t os_tick(void);

/* ---- Waiting ---- */

/* Sleeps while *word is `expected`. It may return early; false means that the deadline has passed. */
bool os_futex_wait(atomic_uint *word, unsigned expected, int64_t deadline);

/* Wakes one sleeper. The word may already have been freed. */
void os_futex_wake(atomic_uint *word);

void os_yield(void);

/* A timer fd, readable from the time that it was last set to. */
int os_timerfd_open(void);
void os_timerfd_set(int timerfd, int64_t deadline);
/* Waits for that, or until `other_fd`, unless it is negative, is readable. */
int os_timerfd_wait(int timerfd, int other_fd);

/* ---- The poller: an edge on a watched fd wakes one waiting thread ---- */

struct poll_event {
    uint64_t key;
    int events; /* as poll's */
};

#define POLL_BATCH 128

int os_poller_open(void);

/* -EEXIST if this open file is watched under this number already; -EPERM if it cannot be polled. */
int os_poller_watch(int poller, int fd, int events, uint64_t key);
int os_poller_change(int poller, int fd, int events, uint64_t key);
void os_poller_forget(int poller, int fd);

/* Fills up to POLL_BATCH events and returns how many; 0 if interrupted. */
int os_poller_wait(int poller, struct poll_event *events, bool block);

/* An fd that gets an edge whenever it is signalled. */
int os_eventfd_open(void);
void os_eventfd_signal(int eventfd);

int os_close(int fd);

/* ---- An asymmetric fence: fence_light on the hot side pairs with os_fence_heavy on the rare one ---- */

extern HIDDEN bool os_fence_is_symmetric;
extern _Atomic uint64_t os_heavy_fences; /* how many there have been */

void os_fence_heavy(void);

static inline void fence_light(void)
{
    if (__builtin_expect(os_fence_is_symmetric, 0)) atomic_thread_fence(memory_order_seq_cst);
    atomic_signal_fence(memory_order_seq_cst);
}

/* ---- Memory; the calls that map return null on failure ---- */

#define HUGE_PAGE ((size_t)2 << 20)

size_t os_page_size(void);

/* Zeroed memory, all of which is about to be used. */
void *os_map(size_t size);

/* Grows a mapping, which may move or be null. */
void *os_remap(void *old, size_t old_size, size_t size);

/* Address space that is backed page by page, as it is touched. */
void *os_map_sparse(size_t size);

/* Likewise, at a multiple of its size, which is a power of two and more than a page. */
void *os_map_sparse_aligned(size_t size);

/* Keeps the kernel from backing the range with huge pages, which would fill in those that were given back. */
void os_forbid_huge_pages(void *start, size_t size);

/* Replaces part of such a mapping by a new one, which frees its pages, guards and page tables. */
void os_map_afresh(void *start, size_t size);

/* Likewise, but through the C library, where a sanitizer sees it. That may take a lock. */
void os_map_afresh_in_view(void *start, size_t size);

void os_unmap(void *start, size_t size);

/* Whether the aligned word around this address can be read. */
bool os_is_readable(uintptr_t address);

/* The word at this address, or 0 if it cannot be read. */
uint64_t os_read_word(uintptr_t address);

/* The calls below round both ends of their range down to a page, since a guard may end inside a 16K or 64K one. */

/* Gives the pages back; they read as zero afterwards. */
void os_discard(void *start, size_t size);

/* Whether guards can be had that cost no mapping. It tries one. */
bool os_has_light_guards(void);
int os_guard_light(void *start, size_t size);

/* The same for up to SPANS_AT_ONCE spans, in one system call. False if it may have left some out. */
#define SPANS_AT_ONCE 16
bool os_guard_light_many(const struct span *spans, size_t count);

/* Backs as many spans with pages, if the kernel can do so in one call. */
void os_populate_many(const struct span *spans, size_t count);

/* Sets or lifts a guard that costs two mappings. */
int os_guard_heavy(void *start, size_t size, bool on);

/* How many mappings the process may have; the kernel's default if that cannot be read. */
size_t os_mappings_max(void);

/* ---- Threads ---- */

/* Starts a detached thread with every signal blocked, whose stack holds its thread-locals too.
 * Allocates, and takes the loader's lock. */
int os_thread_start(void *(*fn)(void *), void *arg, size_t stack_size);

int os_thread_id(void);
void os_thread_name(const char *name);

/* Asks the kernel to run this thread as soon as it wakes. Threads that it started would inherit this. */
void os_thread_make_prompt(void);

/* Whether a process that this thread started has yet to be waited for. */
bool os_thread_has_children(void);

/* Gives this thread a table of fds of its own, in which only these are open. Where the kernel cannot, does nothing. */
void os_thread_keep_only_fds(const int *fds, size_t count);

/* This thread's static thread-locals and control block. `outermost_frame` is that of the thread's start function.
 * os_modules_tls_size must have been called. */
struct span os_thread_storage(void *outermost_frame);

int64_t os_thread_cpu_time(int tid);

/* 1 if the thread sleeps in the kernel, 0 if it could run, or an error. */
int os_thread_asleep(int tid);

/* Where a thread sleeps. All 0 if it does not, or if the system will not say. */
struct sleeping_place {
    uintptr_t pc, sp;
    uintptr_t futex;  /* if that is what it waits on */
    bool is_withheld; /* as from a process that has changed its user, or is otherwise not dumpable */
};

struct sleeping_place os_thread_place(int tid);

/* The system says this much even where it withholds the place. */
bool os_thread_may_be_on_futex(int tid);

/* How many threads the process has; 0 if the system will not say. */
int os_thread_count(void);

/* By the main thread's affinity, which is the one that `taskset -p` changes. */
int os_cpu_count(void);

/* ---- Signals; a mask has bit n - 1 for signal n ---- */

typedef uint64_t signal_mask;
typedef void signal_handler(int signal, siginfo_t *info, void *context);

/* All but the two that glibc needs on every thread, for setuid and cancellation. */
#define SIGNALS_ALL (~((signal_mask)3 << 31))
#define SIGNAL_BIT(signal) ((signal_mask)1 << ((signal)-1))

/* Returns the mask before. */
signal_mask os_signals_set(signal_mask mask);
signal_mask os_signals_get(void);

/* Takes any signal that is on its way to this thread. */
void os_signals_drain(void);

/* Handles the signal on the alternate stack, with the rest blocked, and restarts what it interrupts. */
void os_signal_handle(int signal, signal_handler *handler, struct sigaction *before);
bool os_signal_is_handled_by(int signal, signal_handler *handler);
bool os_signal_has_default_action(int signal);

/* Calls the function that `action` names, if any, under the mask that the kernel would have given it. */
void os_signal_forward(struct sigaction *action, int signal, siginfo_t *info, void *context);

size_t os_signal_stack_size(void);

/* An empty span disables the stack. */
void os_signal_stack_set(struct span stack);

/* The alternate stack, and the mask, that the return from the signal will put in place. */
struct span frame_signal_stack(const void *context);
void frame_set_signal_stack(void *context, struct span stack);
signal_mask frame_mask(const void *context);
void frame_set_mask(void *context, signal_mask mask);

/* Sends SIGURG now. It can interrupt a sleep. */
int os_sigurg_send(int tid);

/* A timer that raises SIGURG on the thread's way back to user mode, so it interrupts no system call. Once armed, it
 * fires on the first tick that finds the thread running. */
int os_cpu_timer_create(int tid);
void os_cpu_timer_arm(int timer);
void os_cpu_timer_repeat(int timer); /* arms it for every such tick */
void os_cpu_timer_delete(int timer);

/* A timer of that kind for this thread, which fires after `first` and then after each `period` of its CPU time. The
 * second call says how many periods a SIGURG stands for; 0 if it came from no such timer. */
int os_sample_timer_create(int64_t first, int64_t period);
unsigned os_sample_periods(const siginfo_t *info);

/* A timer that sends SIGURG to this thread every `period`, whatever it is doing. */
int os_sigurg_ticker_create(int64_t period);

/* Gives the signal its default action and takes it. In a handler that blocks it, that comes at the handler's return.
 * As PID 1, the process exits with 128 plus the signal's number instead. */
void os_signal_die(int signal);

/* Whether a SIGURG came from the calls above. One from os_sigurg_send loses its mark at RLIMIT_SIGPENDING, so the
 * caller says whether it expects one. */
bool os_sigurg_is_ours(const siginfo_t *info, bool expected);

/* ---- The process; the calls on modules may change errno ---- */

/* The addresses of the loaded module that holds `address`; empty if none. Takes the loader's lock. */
struct span os_module_around(uintptr_t address);

/* The module's path, "" for the program itself, and the address as its file has it. Takes the loader's lock. */
const char *os_module_locate(uintptr_t address, uintptr_t *in_file);

/* A count that changes when a module is unloaded. Takes the loader's lock. */
uint64_t os_modules_unloaded(void);

/* Keeps the module that holds cede from being unloaded. Takes the loader's lock, the one held around constructors. */
void os_module_pin(void);

/* The size of a thread's static thread-locals, or more. Takes the loader's lock. */
size_t os_modules_tls_size(void);

/* The modules that hold the C library, the loader and the allocator. Takes the loader's lock. */
#define SYSTEM_MODULES 3
void os_system_modules(struct span modules[SYSTEM_MODULES]);

/* The definition that the program's calls reach, and the first that comes after cede's module; null if there is none.
 * Both take the loader's lock. */
void *os_symbol(const char *name);
void *os_symbol_after_cede(const char *name);

/* The function of this name that the module around `address` exports, or null. Takes the loader's lock. */
void *os_module_function(uintptr_t address, const char *name);

/* The name of the function around `address`, by its module's file; false if that has none. Takes the loader's lock. */
bool os_function_name(uintptr_t address, char *name, size_t size);

/* One module's thread-locals on one thread. */
struct tls_block {
    uintptr_t module; /* an address in it */
    size_t id;
    char *start;
    size_t size;
};

/* Lists this thread's, and returns how many. Allocates, and takes the loader's lock. */
size_t os_tls_blocks(struct tls_block *blocks, size_t capacity);

struct tls_variable {
    struct span extent; /* in its block */
    char name[128];
};

/* The variable at this offset, by the module's file; if that has no name for it, the word. Takes the loader's lock. */
struct tls_variable os_tls_variable(uintptr_t module, size_t offset);

/* Raises no SIGPIPE. */
void os_write_stderr(const char *text, size_t length);
