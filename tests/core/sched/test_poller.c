/* Readiness is noticed whatever the Ps are doing, and at scale. No timer is near in these cases: the peer is a plain
 * thread in plain system calls, so only the poller can wake the task. */
#include <stdlib.h>
#include <sys/wait.h>

#include "tests/io_support.h"

static void echo(void *arg)
{
    int fd = (int)(intptr_t)arg;
    char data[64];
    for (int got; (got = OK(cede_read(fd, data, sizeof data, CEDE_FOREVER)));)
        assert_int_equal(cede_write(fd, data, (size_t)got, CEDE_FOREVER), got);
    OK(cede_close(fd));
}

static void expect_echo(int blocking_fd)
{
    char byte = 0;
    usleep(1000); /* for the task to be waiting again */
    OK(write(blocking_fd, "e", 1));
    assert_int_equal(poll(&(struct pollfd){blocking_fd, POLLIN, 0}, 1, PATIENCE / CEDE_MS), 1);
    OK(read(blocking_fd, &byte, 1));
    assert_int_equal(byte, 'e');
}

/* Returns the end for expect_echo. */
static int start_echo(cede_wg *running)
{
    struct link link = link_open(LINK_SOCKET_PAIR);
    start_task(running, echo, (void *)(intptr_t)link.near);
    return link.far;
}

static void expect_many_echoes(void)
{
    cede_wg running = {0};
    int fd = start_echo(&running);
    for (int i = 0; i < 20; i++) expect_echo(fd);
    OK(close(fd));
    join_tasks(&running);
}

TEST(readiness_is_noticed_while_every_p_computes, .also_movable = true)
{
    struct spinners *spinners = spinners_start(2 * cede_maxprocs(0));
    spinners_await_progress(spinners);
    expect_many_echoes();
    spinners_stop(spinners);
}

static void volley(void *ball)
{
    while (cede_chan_recv(ball, NULL, CEDE_FOREVER) == 0 && cede_chan_send(ball, NULL, CEDE_FOREVER) == 0) continue;
}

static void serve(void *ball)
{
    if (cede_chan_send(ball, NULL, CEDE_FOREVER) == 0) volley(ball);
}

TEST(readiness_is_noticed_beside_ping_pong_pairs)
{
    cede_wg players = {0};
    cede_chan *balls[CEDE_MAX_PROCS];
    int pairs = cede_maxprocs(0);
    for (int i = 0; i < pairs; i++) {
        start_task(&players, serve, balls[i] = cede_chan_new(0, 0));
        start_task(&players, volley, balls[i]);
    }
    expect_many_echoes();
    for (int i = 0; i < pairs; i++) OK(cede_chan_close(balls[i]));
    join_tasks(&players);
}

static atomic_int hogs_running;
static atomic_bool hogs_must_stop;

static void read_then_never_yield(void *fd)
{
    char byte;
    assert_int_equal(cede_read((int)(intptr_t)fd, &byte, 1, CEDE_FOREVER), 1);
    hogs_running++;
    while (!hogs_must_stop) continue;
}

/* The runtime is idle, so the thread that is in the poller runs each hog itself. */
static void expect_echoes_after_each_hog_starts(int hogs)
{
    cede_wg running = {0};
    struct link triggers[CEDE_MAX_PROCS + 1];
    int fd = start_echo(&running);
    for (int i = 0; i < hogs; i++) {
        triggers[i] = link_open(LINK_PIPE);
        start_task(&running, read_then_never_yield, (void *)(intptr_t)triggers[i].near);
    }
    for (int i = 0; i < hogs; i++) {
        usleep(20000);
        OK(write(triggers[i].far, "g", 1));
        for (int64_t give_up = patient_deadline(); hogs_running <= i; usleep(1000)) assert_true(cede_now() < give_up);
        for (int round = 0; round < 3; round++) expect_echo(fd);
    }
    hogs_must_stop = true;
    OK(close(fd));
    join_tasks(&running);
}

TEST(readiness_is_noticed_while_the_last_poller_runs_a_task_that_never_yields, .also_movable = true)
{
    expect_echoes_after_each_hog_starts(cede_maxprocs(0) + 1);
}

TEST(an_idle_p_takes_over_the_poller_without_preemption, .procs = 2, .env = "CEDE_DEBUG=asyncpreemptoff=1")
{
    expect_echoes_after_each_hog_starts(1);
}

/* ---- 10,000 connections. The clients are in a process of their own, which halves the fds that each needs. ---- */

enum { CONNECTIONS = 10000 };

static cede_wg connected;

static void be_client(void *address)
{
    int fd = OK(cede_dial("tcp", address, patient_deadline()));
    send_text(fd, "first");
    expect_text(fd, "first");
    cede_wg_done(&connected);
    join_tasks(&connected);
    send_text(fd, "second");
    expect_text(fd, "second");
    OK(cede_close(fd));
}

static void be_clients(int address_source)
{
    char address[CEDE_ADDRESS_MAX];
    assert_int_equal(read(address_source, address, sizeof address), sizeof address);
    cede_wg clients = {0};
    cede_wg_add(&connected, CONNECTIONS);
    for (int i = 0; i < CONNECTIONS; i++) {
        start_task(&clients, be_client, address);
        /* An overflowing backlog would cost a second for each SYN dropped. */
        if (i % 100 == 0) OK(read(address_source, &(char){0}, 1));
    }
    join_tasks(&clients);
}

static void be_server(void *to_clients)
{
    cede_wg handlers = {0};
    struct server server = server_open("tcp", "127.0.0.1:0");
    OK(write(*(int *)to_clients, server.address, sizeof server.address));
    for (int i = 0; i < CONNECTIONS; i++) {
        start_task(&handlers, echo, (void *)(intptr_t)OK(cede_accept(server.fd, patient_deadline())));
        if (i % 100 == 0) send_text(*(int *)to_clients, "+");
    }
    assert_in_range(status_field("Threads"), 1, 200);
    join_tasks(&handlers);
}

TEST(ten_thousand_connections_are_open_at_once, .procs = 2)
{
    limit_fds(CONNECTIONS + 100);
    struct link link = link_open(LINK_PIPE);
    pid_t clients = OK(fork());
    if (clients == 0) {
        be_clients(link.near);
        _exit(0);
    }
    OK(cede_run(be_server, &link.far));
    int status;
    OK(waitpid(clients, &status, 0));
    assert_int_equal(status, 0);
}
