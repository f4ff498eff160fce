/* What depends on the kernel. .ci/kernels runs these on Debian's and on gVisor too. */
#include <fcntl.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/personality.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "platform/kernel.h"
#include "tests/io_support.h"
#include "tests/reports.h"
#include "tests/storm.h"

#define ANY_VERSION "#1 SMP PREEMPT_DYNAMIC"

TEST(a_kernel_is_known_by_its_names, .procs = 1)
{
    static const char *const current[] = {FIRST_CURRENT_KERNEL, "5.16.0-rc1", "5.19.17",
                                          "6.1.0-61-amd64",     "6.18.2",     "10.0.1"};
    static const char *const old[] = {"2.6.78", "4.18.0-553.el8_10.x86_64", "4.19.325", "5.4.0-216", "5.8.18", "", "?"};
    for (size_t i = 0; i < COUNT_OF(current); i++)
        assert_int_equal(kernel_kind_of(current[i], ANY_VERSION), KERNEL_CURRENT);
    for (size_t i = 0; i < COUNT_OF(old); i++) assert_int_equal(kernel_kind_of(old[i], ANY_VERSION), KERNEL_OLD);
#if defined(__aarch64__)
    assert_int_equal(kernel_kind_of("5.15.0-160-generic", ANY_VERSION), KERNEL_OLD);
#else
    assert_int_equal(kernel_kind_of("5.10.0-36-amd64", ANY_VERSION), KERNEL_CURRENT);
#endif
    assert_int_equal(kernel_kind_of("4.4.0", "#1 SMP Sun Jan 10 15:06:54 PST 2016"), KERNEL_GVISOR);
    assert_int_equal(kernel_kind_of("6.6.0-gvisor", ANY_VERSION), KERNEL_GVISOR);
}

/* ---- Sleeps ---- */

/* None of these is restarted after a handler. Most of the task's time goes into entering and leaving them. */
static void sleep_briefly(uint64_t *random)
{
    static const struct timespec moment = {.tv_nsec = 1};
    hold_cpu_state(random);
    raw_sleep(moment.tv_nsec);
    assert_int_equal(ppoll(NULL, 0, &moment, NULL), 0);
    assert_int_equal(pselect(0, NULL, NULL, NULL, &moment, NULL), 0);
}

/* A P is asked for at the end of a slice, or taken from a thread that sleeps, and either arms the timer. */
static bool often_lost_the_p(void)
{
    test_not_under(TSAN, PREEMPTION_BY_SIGNAL);
    if (test_on_gvisor()) return often_kept_thread();
    cede_stats stats = read_stats();
    return stats.preemptions + stats.handoffs >= 50 && process_cpu_ns() >= 200 * CEDE_MS;
}

TEST(no_sleep_is_interrupted, .env = SHORT_SLICE)
{
    storm_until(sleep_briefly, often_lost_the_p);
}

static bool often_dumped(void)
{
    static int dumps;
    free(dump_now());
    return ++dumps >= 20;
}

TEST(a_dump_interrupts_no_sleep, .procs = 2)
{
    storm_until(sleep_briefly, often_dumped);
}

/* ---- Without the signal ---- */

static void pretend_to_be_on_an_old_kernel(void)
{
    personality(UNAME26); /* gVisor refuses, and needs no pretence */
    if (os_kernel_kind() == KERNEL_CURRENT) test_skip("a personality that changes the kernel's release");
}

TEST(without_the_signal_nobody_starves_and_one_line_says_why, .env = SHORT_SLICE)
{
    pretend_to_be_on_an_old_kernel();
    struct spinners *spinners = spinners_start(cede_maxprocs(0) + 3);
    EVENTUALLY(read_stats().backstops >= 10);
    spinners_await_progress(spinners);
    assert_int_equal(cede_run(return_at_once, NULL), 0);
    spinners_stop(spinners);
    expect_one_report(test_on_gvisor() ? "gVisor" : "Linux before " FIRST_CURRENT_KERNEL);
    cede_stats stats = read_stats();
    assert_int_equal(stats.kept_thread + stats.switched + stats.declined, 0);
}

TEST(an_old_kernel_still_switches_movable_tasks, .env = SHORT_SLICE)
{
    test_not_under(ASAN | TSAN, MOVING);
    pretend_to_be_on_an_old_kernel();
    test_movable = true;
    struct spinners *spinners = spinners_start(cede_maxprocs(0) + 3);
    EVENTUALLY(read_stats().switched >= 10);
    spinners_stop(spinners);
}

TEST(without_the_signal_a_profile_is_refused, .procs = 1, .env = "CEDE_PROFILE=/dev/null")
{
    test_not_under(TSAN, PREEMPTION_BY_SIGNAL);
    pretend_to_be_on_an_old_kernel();
    assert_int_equal(cede_run(return_at_once, NULL), 0);
    expect_one_report("could interrupt system calls; going on without a profile");
}

static atomic_bool has_arrived, may_go_on;

static int loop_until_told(void *unused)
{
    for (has_arrived = true; !may_go_on;) continue;
    while (may_go_on) cede_checkpoint();
    return unused != NULL;
}

static int call_stoppably(void *unused)
{
    return cede_stoppable(loop_until_told, unused);
}

TEST(without_the_signal_a_call_is_stopped_at_its_next_cede_call_and_one_line_says_why, .procs = 2)
{
    pretend_to_be_on_an_old_kernel();
    cede_group *group = cede_group_new(NULL);
    assert_int_equal(cede_group_go(group, call_stoppably, NULL, CEDE_FOREVER), 0);
    EVENTUALLY(has_arrived);
    cede_group_cancel(group);
    expect_one_report("until its next cede call");
    assert_int_equal(cede_group_wait(group, cede_after(30 * CEDE_MS)), -ETIMEDOUT);
    may_go_on = true;
    assert_int_equal(cede_group_wait(group, patient_deadline()), -ECANCELED);
    cede_group_free(group);
}

/* ---- What gVisor does otherwise ---- */

/* The first byte leaves room, in the end, for less than an atomic write. */
TEST(a_write_to_a_nearly_full_pipe_ends_at_its_deadline, .procs = 1, .in_task = true)
{
    static const char data[1 << 20];
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(cede_write(ends[1], data, 1, patient_deadline()), 1);
    ssize_t written;
    while ((written = cede_write(ends[1], data, sizeof data, cede_after(20 * CEDE_MS))) > 0) continue;
    assert_int_equal(written, -ETIMEDOUT);
}

TEST(a_dialled_unix_datagram_socket_can_be_answered, .procs = 1)
{
    struct server server = server_open("unixgram", abstract_name());
    int client = OK(cede_dial("unixgram", server.address, patient_deadline()));
    send_text(client, "?");
    char from[CEDE_ADDRESS_MAX];
    assert_int_equal(cede_read_from(server.fd, &(char){0}, 1, from, patient_deadline()), 1);
    assert_int_equal(cede_write_to(server.fd, "!", 1, from, patient_deadline()), 1);
    expect_text(client, "!");
}

/* Its number is above those of the runtime's own fds. */
TEST(sysmon_keeps_no_file_of_the_program_s_open, .procs = 1)
{
    int ends[2];
    OK(pipe(ends));
    int high = OK(fcntl(ends[1], F_DUPFD, 100));
    OK(close(ends[1]));
    struct spinners *spinners = spinners_start(2);
    spinners_await_progress(spinners); /* so sysmon has begun */
    spinners_stop(spinners);
    OK(close(high));
    assert_int_equal(cede_read(ends[0], &(char){0}, 1, patient_deadline()), 0);
}

/* ---- io_uring ---- */

static int ring;

/* This call runs an expired CPU timer itself, and then fails for its signal, unless its mask holds that. */
static void wait_on_empty_ring(uint64_t *random)
{
    uint64_t mask = 1 << (SIGURG - 1);
    struct __kernel_timespec moment = {.tv_nsec = 1};
    struct io_uring_getevents_arg wait = {
        .sigmask = (uintptr_t)&mask, .sigmask_sz = sizeof mask, .ts = (uintptr_t)&moment};
    hold_cpu_state(random);
    for (int i = 0; i < 10; i++) {
        long result =
            syscall(SYS_io_uring_enter, ring, 0, 1, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &wait, sizeof wait);
        assert_int_equal(result < 0 ? errno : 0, ETIME);
    }
}

TEST(a_wait_in_io_uring_that_masks_sigurg_is_not_interrupted, .env = SHORT_SLICE)
{
    struct io_uring_params parameters = {0};
    ring = (int)syscall(SYS_io_uring_setup, 1, &parameters);
    if (ring < 0 || !(parameters.features & IORING_FEAT_EXT_ARG)) test_skip("io_uring");
    storm_until(wait_on_empty_ring, often_lost_the_p);
}

/* ---- A real CPU limit ---- */

static void write_to_cgroup(int cgroup, const char *file, const char *text)
{
    int fd = openat(cgroup, file, O_WRONLY | O_CLOEXEC);
    assert_true(fd >= 0 && dprintf(fd, "%s", text) > 0);
    close(fd);
}

TEST(tasks_take_turns_in_a_cgroup_that_is_throttled, .procs = -1)
{
    const char *root = getenv("TEST_CGROUP");
    if (!root) test_skip("a cgroup v2 with the CPU controller, named in TEST_CGROUP, in which to leave a child");
    char path[256];
    (void)snprintf(path, sizeof path, "%s/cede-XXXXXX", root);
    assert_non_null(mkdtemp(path));
    int cgroup = open(path, O_DIRECTORY | O_CLOEXEC);
    write_to_cgroup(cgroup, "cpu.max", "25000 100000");
    write_to_cgroup(cgroup, "cgroup.procs", "0");

    struct spinners *spinners = spinners_start(5);
    assert_true(read_stats().cpu_limit == 0.25);
    assert_in_range(cede_maxprocs(0), 1, 2);
    EVENTUALLY(read_stats().throttled_periods >= 5 && read_stats().throttled_ns > 0);
    await_trampoline_entries(10);
    spinners_await_progress(spinners);
    assert_int_equal(read_stats().handoffs, 0); /* a throttled thread's clock stands still, but it is not blocked */

    write_to_cgroup(cgroup, "cpu.max", "150000 100000");
    EVENTUALLY(read_stats().cpu_limit == 1.5);
    spinners_stop(spinners);
}
