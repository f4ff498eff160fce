/* cede_write_metrics. Prometheus's own promtool judges the format. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/scenes.h"
#include "tests/tenants.h"

/* As the format writes it, in which only a quote, a backslash and a newline have escapes. */
#define HOSTILE_LABEL "a\\\"b\\\\c\\nd\\\\x1b[2J\\\\xff%s\\\\xe2\\\\x80\\\\xa8 é"

static int metrics_file(void)
{
    int fd = memfd_create("metrics", 0);
    errno = EDOM;
    assert_int_equal(cede_write_metrics(fd), 0);
    assert_int_equal(errno, EDOM);
    return fd;
}

static char *metrics_now(void)
{
    return text_of(metrics_file());
}

static int compute_a_while(void *unused)
{
    (void)unused;
    compute_for(30 * CEDE_MS);
    return 0;
}

/* tools/run puts it in the build folder, unless it is installed. */
static struct child run_promtool(int fd)
{
    enum { NOT_FOUND = 127 };
    char command[128];
    (void)snprintf(command, sizeof command, "PATH=$PATH:build promtool check metrics </proc/self/fd/%d", fd);
    struct child promtool = child_exec((const char *[]){"sh", "-c", command, NULL}, (struct child_options){0});
    if (promtool.exit_code == NOT_FOUND) test_skip("promtool");
    return promtool;
}

TEST(promtool_accepts_the_metrics_whatever_the_names, .procs = 2)
{
    char every_byte[256] = "", cut_in_a_character[80] = "";
    for (int i = 0; i < 255; i++) every_byte[i] = (char)(i + 1);
    for (size_t i = 0; i < sizeof cut_in_a_character - 2; i += 2) memcpy(cut_in_a_character + i, "é", sizeof "é");
    const char *names[] = {HOSTILE_NAME, HOSTILE_NAME, "ends in \\", "\"} 1\n# EOF", cut_in_a_character};
    static cede_group *groups[COUNT_OF(names) + 5];
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        groups[i] = NEW_GROUP(.name = i < COUNT_OF(names) ? names[i] : every_byte + 51 * (i - COUNT_OF(names)));
    start_in(groups[0], 1, compute_a_while, NULL);
    assert_int_equal(cede_group_wait(groups[0], patient_deadline()), 0);

    int fd = metrics_file();
    assert_int_equal(count_occurrences(text_of(fd), "\ncede_group_weight{"), COUNT_OF(groups));
    struct child promtool = run_promtool(fd);
    assert_exited(&promtool, 0);
    assert_string_equal(promtool.err, "");

    assert_true(dprintf(fd, "cede_group_weight{group=\"\xff\"} 1\n") > 0);
    assert_int_not_equal(run_promtool(fd).exit_code, 0);
}

TEST(each_named_group_has_series_of_its_own, .procs = 1, .in_task = true)
{
    cede_group *busy = NEW_GROUP(.name = HOSTILE_NAME, .weight = 7, .cpu_limit = 0.25, .cpu_budget = 90 * CEDE_SEC);
    cede_group *namesake = NEW_GROUP(.name = HOSTILE_NAME), *unnamed = NEW_GROUP(.weight = 3);
    start_in(busy, 1, compute_a_while, NULL);
    assert_int_equal(cede_group_wait(busy, patient_deadline()), 0);

    char *text = metrics_now();
#define OF_GROUP(family, id) "\ncede_group_" family "{group=\"" HOSTILE_LABEL "\",id=\"" #id "\"} "
    assert_contains(text, OF_GROUP("weight", 1) "7\n");
    assert_contains(text, OF_GROUP("cpu_limit", 1) "0.25\n");
    assert_contains(text, OF_GROUP("cpu_budget_seconds", 1) "90\n");
    assert_contains(text, OF_GROUP("cpu_seconds_total", 2) "0\n");
    assert_int_equal(llround(number_after(text, OF_GROUP("cpu_seconds_total", 1)) * 1e9), cede_group_cpu_time(busy));
    assert_int_equal(count_occurrences(text, "\ncede_group_weight{"), 2);

    cede_group_free(namesake);
    assert_lacks(metrics_now(), "id=\"2\"");
    cede_group_free(unnamed);
    cede_group_free(busy);
}

TEST(a_throttled_group_shows_for_how_long, .procs = 1)
{
    start_throttled_group();
    assert_true(number_after(metrics_now(), OF_GROUP("throttled_seconds_total", 1)) >= 0.001);
}

TEST(the_delays_are_a_cumulative_histogram_with_a_sum_that_fits_it, .procs = 1, .in_task = true)
{
    EVENTUALLY(read_stats().delay_sum_us >= 100); /* each of its sleeps ends with a delay */

    char *text = metrics_now();
    double count = 0, bound = 0, least = 0, most = 0;
    int buckets = 0;
    for (const char *line = text; (line = strstr(line + 1, "\ncede_delay_seconds_bucket")); buckets++) {
        double next_bound = number_after(line, "le=\""), added = number_after(line, "} ") - count;
        assert_true(next_bound > bound && added >= 0);
        least += added * bound;
        if (added > 0) most += added * next_bound;
        count += added;
        bound = next_bound;
    }
    assert_int_equal(buckets, CEDE_DELAY_BUCKETS);
    assert_true(isinf(bound) && least > 0);
    assert_contains(text, "_bucket{le=\"0.001024\"} ");
    assert_int_equal(number_after(text, "\ncede_delay_seconds_count "), count);
    double sum = number_after(text, "\ncede_delay_seconds_sum ");
    assert_true(sum >= least * 0.999 && sum <= most);
}

TEST(the_metrics_give_the_runtime_s_figures, .procs = 2)
{
    assert_contains(metrics_now(), "\ncede_tasks 0\n");
    for (int i = 0; i < 5; i++) start_named(NULL, park_for_ever, NULL);
    await_arrivals(5);
    char *text = metrics_now();
    assert_contains(text, "\n# TYPE cede_tasks gauge\ncede_tasks 5\n");
    assert_contains(text, "\ncede_procs 2\n");
    assert_contains(text, "\ncede_procs_info{source=\"environment\"} 1\n");
    assert_contains(text, "\n# TYPE cede_preemptions_total counter\n");
}

TEST(metrics_give_the_error_of_a_write, .procs = 1, .in_task = true)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    close(ends[0]);
    assert_int_equal(cede_write_metrics(ends[1]), -EPIPE);
    assert_int_equal(cede_write_metrics(-1), -EBADF);
}
