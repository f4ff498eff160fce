/* A duration that is given where a deadline belongs is reported, by every call that takes one. */
#include "tests/io_support.h"

#define CAUSE "lies before the process began; for a duration, use cede_after"

enum { READ, POLL, UNIX_DIAL, NAMED_DIAL, RECEIVE, SELECT, COND, WAIT_GROUP, SLEEP, TIMER, TIMER_RESET, GROUP, CALLS };

struct trial {
    int call;
    int64_t deadline; /* 0 for one that has only just passed */
};

/* Gives -ETIMEDOUT if the deadline took effect at once. */
static ssize_t make_call(int call, int64_t deadline)
{
    cede_chan *chan = cede_chan_new(0, 0);
    ssize_t result = 0;
    if (call == READ) result = cede_read(link_open(LINK_PIPE).near, &(char){0}, 1, deadline);
    if (call == POLL) result = cede_poll(NULL, 0, deadline);
    if (call == UNIX_DIAL) result = cede_dial("unix", server_open_full("unix").address, deadline);
    if (call == NAMED_DIAL) result = cede_dial("tcp", "slow.test:1", deadline);
    if (call == RECEIVE) result = cede_chan_recv(chan, NULL, deadline);
    if (call == SELECT) result = cede_select(&(cede_case){.chan = chan, .op = CEDE_RECV}, 1, deadline);
    if (call == COND) result = cede_cond_wait(&(cede_cond){0}, &(cede_mutex){.state = 1}, deadline);
    if (call == SLEEP) result = cede_sleep_until(deadline) ? 0 : -ETIMEDOUT;
    if (call == WAIT_GROUP) {
        cede_wg wg = {0};
        cede_wg_add(&wg, 1);
        result = cede_wg_wait(&wg, deadline);
    }
    if (call == TIMER || call == TIMER_RESET) {
        cede_chan *timer = cede_timer_new(call == TIMER ? deadline : CEDE_FOREVER);
        if (call == TIMER_RESET) OK(cede_timer_reset(timer, deadline));
        result = cede_chan_recv(timer, NULL, patient_deadline()) ? 0 : -ETIMEDOUT;
        cede_chan_free(timer);
    }
    if (call == GROUP) {
        cede_group *group = cede_group_new(&(cede_group_opts){.deadline = deadline});
        result = cede_chan_recv(cede_group_cancel_chan(group), NULL, CEDE_NOWAIT) == -EPIPE ? -ETIMEDOUT : 0;
        cede_group_free(group);
    }
    cede_chan_free(chan);
    return result;
}

static void make_call_twice(void *arg)
{
    const struct trial *trial = arg;
    for (int i = 0; i < 2; i++)
        assert_int_equal(make_call(trial->call, trial->deadline ? trial->deadline : cede_now()), -ETIMEDOUT);
}

static void expect_reports(int64_t deadline, int expected)
{
    for (int call = 0; call < CALLS; call++) {
        struct child child = child_call(make_call_twice, &(struct trial){call, deadline}, (struct child_options){0});
        assert_exited(&child, 0);
        int reports = 0;
        for (const char *rest = child.err; (rest = strstr(rest, CAUSE)); rest++) reports++;
        if (reports != expected) fail_msg("call %d printed: %s", call, child.err);
        child_free(&child);
    }
}

TEST(a_duration_given_as_a_deadline_times_out_and_is_reported_once, .procs = 1)
{
    expect_reports(CEDE_MS, 1);
}

TEST(other_deadlines_that_have_passed_are_not_reported, .procs = 1)
{
    expect_reports(CEDE_MS - 1, 0);
    expect_reports(0, 0);
}

/* It ends without exit handlers, and never starts the runtime. */
TEST(the_report_does_not_wait_for_the_runtime_or_for_exit, .procs = 1, .prints = CAUSE)
{
    assert_int_equal(make_call(READ, CEDE_MS), -ETIMEDOUT);
    _exit(0);
}
