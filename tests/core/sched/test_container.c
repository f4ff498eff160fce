/* The number of Ps follows the CPU affinity and the cgroup's limit while the process runs. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/filters.h"
#include "tests/support.h"

/* The runtime looks about once a second. */
#define PAST_NEXT_LOOK (1400 * CEDE_MS)

static void assert_procs(int count, uint64_t source)
{
    assert_int_equal(cede_maxprocs(0), count);
    assert_int_equal(read_stats().procs, count);
    assert_int_equal(read_stats().procs_source, source);
}

static void await_procs(int count, uint64_t source)
{
    EVENTUALLY(cede_maxprocs(0) == count);
    assert_procs(count, source);
}

/* ---- Affinity ---- */

/* Confines the main thread to this many of the CPUs that it had at first. */
static void allow_cpus(int count)
{
    static cpu_set_t original;
    if (!CPU_COUNT(&original)) assert_int_equal(sched_getaffinity(0, sizeof original, &original), 0);
    if (CPU_COUNT(&original) < 2) test_skip("two CPUs");
    cpu_set_t allowed = original;
    for (int cpu = 0; CPU_COUNT(&allowed) > count; cpu++) CPU_CLR(cpu, &allowed);
    assert_int_equal(sched_setaffinity(0, sizeof allowed, &allowed), 0);
}

static long switches_of_other_threads(void)
{
    struct rusage all, own;
    assert_int_equal(getrusage(RUSAGE_THREAD, &own), 0);
    assert_int_equal(getrusage(RUSAGE_SELF, &all), 0);
    return all.ru_nvcsw - own.ru_nvcsw;
}

static bool stays_asleep_past_next_look(void)
{
    long before = switches_of_other_threads();
    for (int64_t end = cede_after(PAST_NEXT_LOOK); cede_now() < end; cede_sleep(50 * CEDE_MS))
        if (switches_of_other_threads() != before) return false;
    return true;
}

TEST(the_count_follows_the_affinity_while_busy_and_nothing_wakes_for_it_when_idle, .procs = -1)
{
    allow_cpus(2);
    struct spinners *spinners = spinners_start(2);
    assert_procs(2, CEDE_PROCS_FROM_AFFINITY);
    allow_cpus(1);
    await_procs(1, CEDE_PROCS_FROM_AFFINITY);
    spinners_await_progress(spinners);
    spinners_stop(spinners);

    allow_cpus(2);
    EVENTUALLY(stays_asleep_past_next_look());
    spinners = spinners_start(1);
    await_procs(2, CEDE_PROCS_FROM_AFFINITY);
    spinners_stop(spinners);
}

static void assert_affinity_is_ignored(bool set_by_call, uint64_t source)
{
    allow_cpus(2);
    struct spinners *spinners = spinners_start(1);
    if (set_by_call) assert_int_equal(cede_maxprocs(2), 2);
    allow_cpus(1);
    cede_sleep(PAST_NEXT_LOOK);
    assert_procs(2, source);
    spinners_stop(spinners);
}

TEST(a_count_from_the_environment_stays, .procs = 2)
{
    assert_affinity_is_ignored(false, CEDE_PROCS_FROM_ENVIRONMENT);
}

TEST(a_count_from_a_call_stays_even_if_it_was_no_change, .procs = -1)
{
    assert_affinity_is_ignored(true, CEDE_PROCS_FROM_CALL);
}

TEST(updatemaxprocs_0_keeps_the_first_count, .procs = -1, .env = "CEDE_DEBUG=updatemaxprocs=0")
{
    assert_affinity_is_ignored(false, CEDE_PROCS_FROM_AFFINITY);
}

/* ---- A made-up machine ---- */

static atomic_int pretended_cpus;

static struct seccomp_notif_resp give_pretended_affinity(const struct seccomp_data *call)
{
    size_t size = call->args[1];
    cpu_set_t *cpus = (cpu_set_t *)(uintptr_t)call->args[2];
    CPU_ZERO_S(size, cpus);
    for (int cpu = 0; cpu < pretended_cpus; cpu++) CPU_SET_S(cpu, size, cpus);
    return (struct seccomp_notif_resp){.val = (int64_t)size};
}

/* No limit lowers the count below 2, so on a small machine none would show. */
static void pretend_to_have_cpus(int count)
{
    pretended_cpus = count;
    intercept_system_call(SYS_sched_getaffinity, give_pretended_affinity);
}

static bool write_text(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return fd >= 0 && dprintf(fd, "%s", text) >= 0 && close(fd) == 0;
}

/* In one step, as the kernel's files change. */
static void replace_text(const char *path, const char *text)
{
    assert_true(write_text("/tmp/next", text));
    assert_int_equal(rename("/tmp/next", path), 0);
}

static bool become_root_of_own_namespace(void)
{
    char user[32], group[32];
    (void)snprintf(user, sizeof user, "0 %u 1", geteuid());
    (void)snprintf(group, sizeof group, "0 %u 1", getegid());
    return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && write_text("/proc/self/setgroups", "deny") &&
           write_text("/proc/self/uid_map", user) && write_text("/proc/self/gid_map", group);
}

/* Puts the process, as it alone sees things, in the cgroup /tmp/pod/app. It all ends with the process. */
static void pretend_to_be_in_a_cgroup(void)
{
    if ((unshare(CLONE_NEWNS) != 0 && !become_root_of_own_namespace()) ||
        mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 || mount("none", "/tmp", "tmpfs", 0, NULL) != 0)
        test_skip("permission to mount in a namespace of its own");
    assert_int_equal(mkdir("/tmp/pod", 0700), 0);
    assert_int_equal(mkdir("/tmp/pod/app", 0700), 0);
    replace_text("/tmp/cgroup", "0::/pod/app\n");
    replace_text("/tmp/mountinfo", "30 24 0:26 / /tmp rw - cgroup2 cgroup2 rw\n");
    if (mount("/tmp/cgroup", "/proc/self/cgroup", NULL, MS_BIND, NULL) != 0 ||
        mount("/tmp/mountinfo", "/proc/self/mountinfo", NULL, MS_BIND, NULL) != 0)
        test_skip("permission to mount over files of /proc/self");
}

/* ---- The limit ---- */

TEST(the_count_follows_the_limit_down_and_up, .procs = -1)
{
    pretend_to_be_in_a_cgroup();
    pretend_to_have_cpus(8);
    replace_text("/tmp/pod/app/cpu.max", "450000 100000\n");
    struct spinners *spinners = spinners_start(1);
    assert_procs(5, CEDE_PROCS_FROM_CGROUP);
    assert_true(read_stats().cpu_limit == 4.5);

    replace_text("/tmp/pod/cpu.stat", "nr_throttled 7\nthrottled_usec 1234\n");
    replace_text("/tmp/pod/cpu.max", "50000 100000\n");
    await_procs(2, CEDE_PROCS_FROM_CGROUP);
    cede_stats stats = read_stats();
    assert_true(stats.cpu_limit == 0.5);
    assert_int_equal(stats.throttled_periods, 7);
    assert_int_equal(stats.throttled_ns, 1234 * CEDE_US);

    replace_text("/tmp/pod/app/cpu.max", "max 100000\n");
    replace_text("/tmp/pod/cpu.max", "senseless\n");
    await_procs(8, CEDE_PROCS_FROM_AFFINITY);
    assert_true(read_stats().cpu_limit == 0);
    spinners_stop(spinners);
}

TEST(the_last_limit_holds_after_a_chroot, .procs = -1)
{
    test_not_under(ASAN | TSAN, "a sanitizer that can do without /proc");
    pretend_to_be_in_a_cgroup();
    pretend_to_have_cpus(8);
    replace_text("/tmp/pod/app/cpu.max", "300000 100000\n");
    struct spinners *spinners = spinners_start(1);
    assert_procs(3, CEDE_PROCS_FROM_CGROUP);
    assert_int_equal(chroot("/tmp/pod"), 0);
    pretended_cpus = 2; /* which shows that it has looked again */
    await_procs(2, CEDE_PROCS_FROM_AFFINITY);
    pretended_cpus = 8;
    await_procs(3, CEDE_PROCS_FROM_CGROUP);
    assert_true(read_stats().cpu_limit == 3);
    spinners_stop(spinners);
}

TEST(it_runs_under_a_filter_that_kills_for_changes_of_scheduling, .procs = 1, .also_movable = true)
{
    forbid_system_call(SYS_sched_setattr);
    forbid_system_call(SYS_sched_setaffinity);
    forbid_system_call(SYS_sched_setscheduler);
    forbid_system_call(SYS_setpriority);
    forbid_system_call(SYS_getpriority);
    forbid_system_call(SYS_sched_getscheduler);
    struct spinners *spinners = spinners_start(2);
    EVENTUALLY(read_stats().preemptions >= 4);
    spinners_stop(spinners);
}

static void hold_a_mutex_for_a_moment(void *mutex)
{
    pthread_mutex_lock(mutex);
    compute_for(CEDE_MS);
    cede_yield();
    pthread_mutex_unlock(mutex);
}

static void sleep_for_a_moment(void *unused)
{
    (void)unused;
    cede_sleep(100 * CEDE_MS);
}

/* Many stacks at once are advised in bulk, and a mutex's waiter has sysmon read its owner. */
TEST(it_runs_under_a_filter_that_kills_for_reaching_into_a_process, .procs = 1)
{
    forbid_system_call(SYS_process_madvise);
    forbid_system_call(SYS_process_vm_readv);
    pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    cede_wg tasks = {0};
    for (int i = 0; i < 200; i++) start_task(&tasks, i % 20 ? sleep_for_a_moment : hold_a_mutex_for_a_moment, &mutex);
    join_tasks(&tasks);
    assert_true(read_stats().handoffs > 0);
}

static void quit_as_pid_1(void *unused)
{
    (void)unused;
    assert_int_equal(getpid(), 1);
    (void)signal(SIGQUIT, SIG_DFL); /* a shell ignores it for a job in the background */
    spinners_start(1);
    (void)raise(SIGQUIT);
}

TEST(sigquit_dumps_and_ends_pid_1, .procs = 1)
{
    if (unshare(CLONE_NEWPID) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWPID) != 0) test_skip("PID namespaces");
    test_needs_native("a PID namespace in which threads can be made");
    struct child child = child_call(quit_as_pid_1, NULL, (struct child_options){0});
    assert_exited(&child, 128 + SIGQUIT);
    assert_contains(child.err, "cede: SIGQUIT; every task");
    _exit(0); /* a leak checker could start no process in the ended namespace */
}

TEST(containermaxprocs_0_follows_only_the_affinity, .procs = -1, .env = "CEDE_DEBUG=containermaxprocs=0")
{
    pretend_to_be_in_a_cgroup();
    pretend_to_have_cpus(8);
    replace_text("/tmp/pod/app/cpu.max", "300000 100000\n");
    struct spinners *spinners = spinners_start(1);
    assert_procs(8, CEDE_PROCS_FROM_AFFINITY);
    pretended_cpus = 6;
    await_procs(6, CEDE_PROCS_FROM_AFFINITY);
    spinners_stop(spinners);
}
