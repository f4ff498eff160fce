#include <pthread.h>

#include "core/base/settings.h"
#include "core/sched/enter.h"
#include "core/sched/interpose.h"
#include "core/sched/main_exit.h"
#include "core/sched/maxprocs.h"
#include "core/sched/netpoll.h"
#include "core/sched/observers.h"
#include "core/sched/placement.h"
#include "core/sched/sanitized_switch.h"
#include "core/sched/spawner.h"
#include "core/sched/start.h"
#include "core/sched/thread_state.h"

struct observers observers;

static atomic_bool started;

/* Both null where the library's sources are built into a program. */
extern char cede_bss_begin[] __attribute__((weak, visibility("hidden")));
extern char cede_bss_end[] __attribute__((weak, visibility("hidden")));

/* They take megabytes and are mostly untouched, and Debian's kernel gives huge pages unasked. */
static void keep_static_tables_sparse(void)
{
    uintptr_t begin = (uintptr_t)cede_bss_begin & -os_page_size();
    os_forbid_huge_pages((void *)begin, (uintptr_t)cede_bss_end - begin);
}

static void configure(void)
{
    int saved_errno = errno;
    keep_static_tables_sparse();
    settings_load();
    sanitizers_find();
    sanitizers_watch_exit();
    stacks_init();
    store_relaxed(coarse_now, os_now());
    sched.shares.settings.tick = os_tick();
    sched.shares.settings.slice = settings.slice;
    sched.shares.threads_max = settings.max_threads;
    shares_init(&sched.shares);
    sched.sysmon_knows_review_at = CEDE_FOREVER;
    sched.errno_offset = cpu_tls_offset(&errno);
    placement_init();
    maxprocs_init();
    errno = saved_errno;
}

void runtime_configure(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (task_current()) return;
    if (process_is_forked) runtime_refuse_after_fork();
    pthread_once(&once, configure);
}

void runtime_refuse_after_fork(void)
{
    report_fatal("cannot be used in the child of a fork, which has none of its threads; only exec or _exit there");
}

static void mark_forked(void)
{
    process_is_forked = true;
    cpu_set_self(NULL);
}

/* Each step is taken once, however often a later one fails. */
static int start_threads(size_t tls_size)
{
    static bool marks_forks;
    if (!marks_forks && pthread_atfork(NULL, NULL, mark_forked)) return -ENOMEM;
    marks_forks = true;
    sched.fp_modes = cpu_fp_modes();
    sched.task_mask = os_signals_get() & ~SIGNALS_OF_THE_RUNTIME;
    int error = netpoll_open();
    if (!error) observers.start(tls_size);
    if (!error) error = preempt_start(tls_size);
    if (!error) error = spawner_start(tls_size);
    if (!error) main_exit_note_start(tls_size);
    return error;
}

int runtime_start(void)
{
    static struct lock lock;
    if (LIKELY(runtime_is_started())) return 0;
    int saved_errno = errno;
    runtime_configure();
    /* Before the lock: a constructor holds the loader's, and may be the other thread that is starting cede. */
    os_module_pin();
    preempt_prepare();
    interpose_prepare();
    size_t tls_size = os_modules_tls_size();
    lock_acquire(&lock, RANK_START);
    int error = runtime_is_started() ? 0 : start_threads(tls_size);
    store_release(started, !error);
    lock_release(&lock);
    errno = saved_errno;
    return error;
}

bool runtime_is_started(void)
{
    return load_acquire(started);
}
