#include "core/sched/interpose.h"

#define AS_ENTRY(name) {#name, (void *)own_##name},

static const struct {
    const char *name;
    void *own;
} calls[CALL_COUNT] = {INTERPOSED_CALLS(AS_ENTRY)};

void *_Atomic interposed_next[CALL_COUNT];

/* At load time, since a look-up takes the loader's lock and the calls themselves must not. */
__attribute__((constructor(101))) static void find_all(void)
{
    for (int call = 0; call < CALL_COUNT; call++) {
        if (load_relaxed(interposed_next[call])) continue;
        void *next = os_symbol_after_cede(calls[call].name);
        if (!next) next = os_symbol(calls[call].name); /* the C library comes before cede */
        if (!next || next == calls[call].own)
            report_fatal("cannot find %s; link with the C library and libgcc_s dynamically", calls[call].name);
        store_relaxed(interposed_next[call], next);
    }
}

void *interpose_find_next(enum interposed_call call)
{
    KEEPING_ERRNO(find_all());
    return load_relaxed(interposed_next[call]);
}

static pthread_mutex_t probe = PTHREAD_MUTEX_INITIALIZER;
static __typeof__(pthread_mutex_unlock) *_Atomic unlock_after_spy;
static atomic_bool probe_arrived;

static int spy_on_unlock(pthread_mutex_t *mutex)
{
    if (mutex == &probe) probe_arrived = true;
    return unlock_after_spy(mutex);
}

/* Whether a module that comes before cede, such as a sanitizer's, passes calls on to it. */
static bool calls_are_passed_on(void)
{
    __typeof__(pthread_mutex_lock) *lock = os_symbol("pthread_mutex_lock"), *unlock = os_symbol("pthread_mutex_unlock");
    __typeof__(pthread_mutex_unlock) *unset = NULL;
    atomic_compare_exchange_strong(&unlock_after_spy, &unset, NEXT(pthread_mutex_unlock));
    interposed_next[CALL_pthread_mutex_unlock] = (void *)spy_on_unlock;
    lock(&probe);
    unlock(&probe);
    interposed_next[CALL_pthread_mutex_unlock] = (void *)unlock_after_spy;
    return probe_arrived;
}

static bool takes_effect(enum interposed_call call)
{
    void *first = os_symbol(calls[call].name);
    if (first == calls[call].own) return true;
    if (first == interpose_next(call) || span_holds(os_module_around((uintptr_t)calls), (uintptr_t)first)) return false;
    return calls_are_passed_on();
}

void interpose_prepare(void)
{
    find_all();
    for (int call = 0; call < CALLS_NEEDED_TOGETHER; call++)
        if (!takes_effect(call)) return;
    __atomic_store_n(&process_counts_locks, true, __ATOMIC_RELAXED);
}
