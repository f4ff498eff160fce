/* Reading, writing and polling, on every kind of fd. */
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "tests/io_support.h"

#define FOR_EACH_LINK(kind) for (int(kind) = 0; (kind) < LINK_KINDS; (kind)++)

TEST(a_read_waits_for_data_and_changes_no_flags)
{
    FOR_EACH_CROWD(crowd) FOR_EACH_LINK(kind)
    {
        struct link link = link_open(kind);
        int near_flags = fcntl(link.near, F_GETFL), far_flags = fcntl(link.far, F_GETFL);
        struct call reader = {make_read, .fd = link.near};
        call_start(&crowd, &reader);
        assert_int_equal(fcntl(link.near, F_GETFL), near_flags);
        send_text(link.far, "x");
        crowd_join(&crowd);
        assert_int_equal(reader.result, 1);
        assert_string_equal(reader.data, "x");
        assert_int_equal(fcntl(link.near, F_GETFL), near_flags);
        assert_int_equal(fcntl(link.far, F_GETFL), far_flags);
        link_close(link);
    }
}

TEST(tasks_that_wait_on_blocking_fds_hold_no_threads)
{
    enum { READERS = 20 };
    static struct call readers[LINK_KINDS][READERS];
    struct crowd crowd = {.kind = CROWD_OF_TASKS};
    struct link links[LINK_KINDS];
    FOR_EACH_LINK(kind)
    {
        links[kind] = link_open(kind);
        for (int i = 0; i < READERS; i++) {
            readers[kind][i] = (struct call){make_read, .fd = links[kind].near};
            call_start(&crowd, &readers[kind][i]);
        }
    }
    assert_in_range(status_field("Threads"), 1, READERS - 1);
    FOR_EACH_LINK(kind) OK(cede_close(links[kind].near));
    crowd_join(&crowd);
}

enum { LARGE = 1 << 20 };

static char *pattern(void)
{
    char *data = malloc(LARGE);
    uint64_t seed = 1;
    for (size_t i = 0; i < LARGE; i++) data[i] = (char)random_next(&seed);
    return data;
}

static ssize_t make_large_write(struct call *call)
{
    char *data = pattern();
    ssize_t written = cede_write(call->fd, data, LARGE, call->deadline);
    free(data);
    return written;
}

/* More buffers than one system call takes, of uneven sizes, some of them empty. */
static ssize_t make_large_writev(struct call *call)
{
    enum { COUNT = 3 * IOV_MAX };
    char *data = pattern();
    struct iovec *buffers = calloc(2 * (size_t)COUNT, sizeof *buffers), *copy = buffers + COUNT;
    uint64_t seed = 2;
    for (size_t i = 0, used = 0; i < COUNT; used += buffers[i++].iov_len)
        buffers[i] = copy[i] = (struct iovec){data + used, i + 1 < COUNT ? random_below(&seed, 4) * 97 : LARGE - used};
    ssize_t written = cede_writev(call->fd, buffers, COUNT, call->deadline);
    assert_memory_equal(buffers, copy, COUNT * sizeof *buffers);
    free(buffers);
    free(data);
    return written;
}

static void expect_large_transfer(ssize_t (*make)(struct call *))
{
    char *expected = pattern(), *received = malloc(LARGE);
    FOR_EACH_CROWD(crowd) FOR_EACH_LINK(kind)
    {
        struct link link = link_open(kind);
        setsockopt(link.far, SOL_SOCKET, SO_SNDBUF, &(int){1 << 17}, sizeof(int));
        struct call writer = {make, .fd = link.far};
        crowd_start(&crowd, call_make, &writer);
        assert_int_equal(cede_read_full(link.near, received, LARGE, patient_deadline()), LARGE);
        crowd_join(&crowd);
        assert_int_equal(writer.result, LARGE);
        assert_int_equal(memcmp(received, expected, LARGE), 0);
        link_close(link);
    }
    free(expected);
    free(received);
}

TEST(a_large_write_arrives_whole, .in_task = true)
{
    expect_large_transfer(make_large_write);
}

TEST(a_large_vectored_write_arrives_whole)
{
    expect_large_transfer(make_large_writev);
}

TEST_ANYWHERE(a_write_cut_short_gives_its_count_and_the_next_says_why)
{
    enum { TOO_MUCH = 32 << 20 };
    char *data = calloc(1, TOO_MUCH);
    FOR_EACH_LINK(kind)
    {
        struct link link = link_open(kind);
        ssize_t written = cede_write(link.far, data, TOO_MUCH, cede_after(BRIEFLY));
        assert_in_range(written, 1, TOO_MUCH - 1);
        drain(link.near, (size_t)written + fill(link.far));
        assert_int_equal(cede_read(link.near, data, 1, CEDE_NOWAIT), -ETIMEDOUT);
        link_close(link);
    }
    free(data);
}

TEST_ANYWHERE(a_full_read_cut_short_gives_its_count_and_the_next_says_why)
{
    for (int kind = 0; kind < LINK_PTY; kind++) {
        char data[8];
        struct link link = link_open(kind);
        send_text(link.far, "abc");
        OK(cede_wait_fd(link.near, POLLIN, patient_deadline()));
        assert_int_equal(cede_read_full(link.near, data, sizeof data, cede_after(BRIEFLY)), 3);
        assert_int_equal(cede_read_full(link.near, data, sizeof data, CEDE_NOWAIT), -ETIMEDOUT);
        send_text(link.far, "de");
        OK(cede_close(link.far));
        assert_int_equal(cede_read_full(link.near, data + 3, 5, patient_deadline()), 2);
        assert_memory_equal(data, "abcde", 5);
        assert_int_equal(cede_read_full(link.near, data, sizeof data, patient_deadline()), 0);
        OK(cede_close(link.near));
    }
}

static ssize_t make_read_to_the_end(struct call *call)
{
    ssize_t total = 0;
    for (ssize_t got; (got = make_read(call)); total += got) OK(got);
    return total;
}

/* Both may come in one event, and a short read must not be taken to mean that there is nothing more to learn. */
TEST(data_followed_at_once_by_the_end_of_file_gives_both)
{
    uint64_t seed = 3;
    FOR_EACH_CROWD(crowd) for (int round = 0; round < 150; round++)
    {
        struct link link = link_open(round % LINK_FIFO);
        struct call reader = {make_read_to_the_end, .fd = link.near};
        crowd_start(&crowd, call_make, &reader);
        cede_sleep_until(random_deadline(&seed));
        OK(write(link.far, "last", 4));
        OK(close(link.far));
        crowd_join(&crowd);
        assert_int_equal(reader.result, 4);
        OK(cede_close(link.near));
    }
}

TEST_ANYWHERE(a_write_to_a_closed_peer_raises_no_sigpipe)
{
    assert_true(signal(SIGPIPE, SIG_DFL) != SIG_ERR);
    for (int kind = 0; kind < LINK_PTY; kind++) {
        struct link link = link_open(kind);
        OK(cede_close(link.near));
        EVENTUALLY(cede_write(link.far, "x", 1, patient_deadline()) == -EPIPE); /* TCP learns from the first */
        struct iovec buffers[] = {{"x", 1}, {"y", 1}};
        assert_int_equal(cede_writev(link.far, buffers, 2, patient_deadline()), -EPIPE);
        struct msghdr message = {.msg_iov = buffers, .msg_iovlen = 2};
        assert_int_equal(cede_sendmsg(link.far, &message, 0, patient_deadline()),
                         kind < LINK_PIPE ? -EPIPE : -ENOTSOCK);
        OK(cede_close(link.far));
    }
    sigset_t pending, blocked;
    OK(sigpending(&pending));
    assert_int_equal(pthread_sigmask(SIG_BLOCK, NULL, &blocked), 0);
    assert_false(sigismember(&pending, SIGPIPE) || sigismember(&blocked, SIGPIPE));
    assert_ptr_equal(signal(SIGPIPE, SIG_DFL), SIG_DFL);
}

TEST(a_waiting_writer_learns_that_the_reader_has_gone)
{
    FOR_EACH_CROWD(crowd) for (int kind = LINK_SOCKET_PAIR; kind < LINK_PTY; kind++)
    {
        struct link link = link_open(kind);
        fill(link.far);
        struct call writer = {make_write, .fd = link.far};
        call_start(&crowd, &writer);
        OK(close(link.near));
        crowd_join(&crowd);
        assert_true(writer.result == -EPIPE || writer.result == -ECONNRESET);
        OK(cede_close(link.far));
    }
}

TEST(an_eventfd_wakes_its_reader)
{
    FOR_EACH_CROWD(crowd) for (int flags = 0; flags <= EFD_NONBLOCK; flags += EFD_NONBLOCK)
    {
        uint64_t count = 7;
        struct call reader = {make_read, .fd = OK(eventfd(0, flags))};
        assert_int_equal(cede_read(reader.fd, &count, sizeof count, cede_after(BRIEFLY)), -ETIMEDOUT);
        call_start(&crowd, &reader);
        assert_int_equal(cede_write(reader.fd, &count, sizeof count, patient_deadline()), sizeof count);
        crowd_join(&crowd);
        assert_int_equal(reader.result, sizeof count);
        assert_memory_equal(reader.data, &count, sizeof count);
        assert_int_equal(fcntl(reader.fd, F_GETFL) & O_NONBLOCK, flags);
        OK(cede_close(reader.fd));
    }
}

TEST_ANYWHERE(a_regular_file_is_always_ready)
{
    char *expected = pattern(), *received = malloc(LARGE + 1);
    struct call writer = {make_large_writev, .fd = OK(open(scratch_path("file"), O_RDWR | O_CREAT, 0600))};
    call_make(&writer);
    assert_int_equal(writer.result, LARGE);
    OK(fdatasync(writer.fd));
    assert_int_equal(posix_fadvise(writer.fd, 0, 0, POSIX_FADV_DONTNEED), 0); /* so that the read needs the disk */
    OK(lseek(writer.fd, 0, SEEK_SET));
    assert_int_equal(cede_wait_fd(writer.fd, POLLIN | POLLOUT, patient_deadline()), POLLIN | POLLOUT);
    assert_int_equal(cede_read_full(writer.fd, received, LARGE + 1, patient_deadline()), LARGE);
    assert_int_equal(memcmp(received, expected, LARGE), 0);
    assert_int_equal(cede_read(writer.fd, received, 1, patient_deadline()), 0);
    OK(cede_close(writer.fd));
    free(expected);
    free(received);
}

TEST_ANYWHERE(devices_that_cannot_be_polled_work)
{
    char data[4] = "abc";
    int zero = OK(open("/dev/zero", O_RDONLY)), null = OK(open("/dev/null", O_RDWR));
    assert_int_equal(cede_read_full(zero, data, sizeof data, patient_deadline()), sizeof data);
    assert_memory_equal(data, "\0\0\0", sizeof data);
    assert_int_equal(cede_write(null, data, sizeof data, patient_deadline()), sizeof data);
    assert_int_equal(cede_read(null, data, sizeof data, patient_deadline()), 0);
    link_close((struct link){zero, null});
}

TEST_ANYWHERE(a_bad_fd_is_an_error)
{
    char byte;
    struct link link = link_open(LINK_PIPE);
    int64_t deadline = patient_deadline();
    int bad_fds[] = {-1, INT_MIN, 900, INT_MAX};
    for (size_t i = 0; i < COUNT_OF(bad_fds); i++) {
        int fd = bad_fds[i];
        errno = EDOM;
        assert_int_equal(cede_read(fd, &byte, 1, deadline), -EBADF);
        assert_int_equal(cede_read_full(fd, &byte, 1, deadline), -EBADF);
        assert_int_equal(cede_write(fd, "x", 1, deadline), -EBADF);
        assert_int_equal(cede_writev(fd, &(struct iovec){"x", 1}, 1, deadline), -EBADF);
        assert_int_equal(cede_wait_fd(fd, POLLIN, deadline), -EBADF);
        assert_int_equal(cede_accept(fd, deadline), -EBADF);
        assert_int_equal(cede_read_from(fd, &byte, 1, NULL, deadline), -EBADF);
        assert_int_equal(cede_write_to(fd, "x", 1, "127.0.0.1:0", deadline), -EBADF);
        assert_int_equal(cede_close(fd), -EBADF);
        assert_int_equal(errno, EDOM);
    }
    assert_int_equal(cede_read(link.far, &byte, 1, deadline), -EBADF);
    assert_int_equal(cede_write(link.near, "x", 1, deadline), -EBADF);
    link_close(link);
}

TEST_ANYWHERE(nothing_is_read_or_written_at_once)
{
    FOR_EACH_LINK(kind)
    {
        char byte;
        struct link link = link_open(kind);
        assert_int_equal(cede_read(link.near, &byte, 0, patient_deadline()), 0);
        assert_int_equal(cede_read_full(link.near, &byte, 0, patient_deadline()), 0);
        assert_int_equal(cede_write(link.far, "", 0, patient_deadline()), 0);
        assert_int_equal(cede_writev(link.far, NULL, 0, patient_deadline()), 0);
        link_close(link);
    }
}

/* ---- Polling ---- */

TEST_ANYWHERE(wait_fd_reports_the_state_now_however_often_it_is_asked)
{
    for (int kind = LINK_TCP; kind <= LINK_SOCKET_PAIR; kind++) {
        struct link link = link_open(kind);
        assert_int_equal(cede_wait_fd(link.near, POLLIN | POLLOUT, patient_deadline()), POLLOUT);
        send_text(link.far, "x");
        for (int i = 0; i < 3; i++) assert_int_equal(cede_wait_fd(link.near, POLLIN, patient_deadline()), POLLIN);
        char byte;
        OK(read(link.near, &byte, 1));
        assert_int_equal(cede_wait_fd(link.near, POLLIN, cede_after(BRIEFLY)), -ETIMEDOUT);
        link_close(link);
    }
    struct link link = link_open(LINK_PIPE);
    OK(cede_close(link.far));
    assert_int_equal(cede_wait_fd(link.near, POLLIN, patient_deadline()), POLLHUP);
    OK(cede_close(link.near));
}

enum { POLLED = 40 };

static struct pollfd polled[POLLED];

static ssize_t make_poll_of_many(struct call *call)
{
    return cede_poll(polled, POLLED, call->deadline);
}

TEST(poll_waits_for_any_of_many_and_skips_negative_fds)
{
    struct link links[POLLED];
    for (int i = 0; i < POLLED; i++) {
        links[i] = link_open(i % LINK_FIFO);
        polled[i] = (struct pollfd){links[i].near, POLLIN, POLLERR};
    }
    polled[0].fd = -1;
    polled[1].fd = links[POLLED - 1].near;
    FOR_EACH_CROWD(crowd)
    {
        struct call poller = {.make = make_poll_of_many};
        call_start(&crowd, &poller);
        send_text(links[POLLED - 1].far, "x");
        crowd_join(&crowd);
        assert_in_range(poller.result, 1, 2); /* the data may come between the looks at its two entries */
        assert_int_equal(cede_poll(polled, POLLED, CEDE_NOWAIT), 2);
        for (int i = 0; i < POLLED; i++) assert_int_equal(polled[i].revents, i == 1 || i == POLLED - 1 ? POLLIN : 0);
        expect_text(links[POLLED - 1].near, "x");
    }
}

TEST_ANYWHERE(poll_marks_a_closed_fd_and_sleeps_on_none)
{
    struct pollfd closed = {900, POLLIN, 0};
    assert_int_equal(cede_poll(&closed, 1, patient_deadline()), 1);
    assert_int_equal(closed.revents, POLLNVAL);
    int64_t deadline = cede_after(BRIEFLY);
    assert_int_equal(cede_poll(NULL, 0, deadline), -ETIMEDOUT);
    assert_true(cede_now() >= deadline);
}

/* ---- Sharing an fd ---- */

enum { SHARED_BYTES = 5000 };

static atomic_int times_seen[256];

static ssize_t make_racing_reads(struct call *call)
{
    uint64_t seed = (uint64_t)call->data[0];
    for (ssize_t total = 0;;) {
        unsigned char byte;
        ssize_t got = cede_read(call->fd, &byte, 1, random_below(&seed, 2) ? call->deadline : random_deadline(&seed));
        if (got == 0) return total;
        if (got == -ETIMEDOUT && cede_now() < call->deadline) continue;
        total += OK(got);
        times_seen[byte]++;
    }
}

TEST(two_readers_and_a_writer_share_an_fd, .also_movable = true)
{
    FOR_EACH_CROWD(crowd) for (int kind = LINK_TCP; kind <= LINK_SOCKET_PAIR; kind++)
    {
        struct link link = link_open(kind);
        size_t backlog = fill(link.near);
        struct call calls[] = {{make_racing_reads, .fd = link.near, .data = {1}},
                               {make_racing_reads, .fd = link.near, .data = {2}},
                               {make_large_write, .fd = link.near}};
        for (size_t i = 0; i < COUNT_OF(calls); i++) crowd_start(&crowd, call_make, &calls[i]);
        drain(link.far, backlog);
        for (int i = 0; i < SHARED_BYTES; i++) {
            OK(cede_write(link.far, &(unsigned char){i % 250}, 1, patient_deadline()));
            drain(link.far, LARGE / SHARED_BYTES);
        }
        drain(link.far, LARGE % SHARED_BYTES);
        OK(shutdown(link.far, SHUT_WR));
        crowd_join(&crowd);
        assert_int_equal(calls[0].result + calls[1].result, SHARED_BYTES);
        assert_int_equal(calls[2].result, LARGE);
        for (int i = 0; i < 250; i++) assert_int_equal(atomic_exchange(&times_seen[i], 0), SHARED_BYTES / 250);
        link_close(link);
    }
}

static ssize_t make_read_of_one(struct call *call)
{
    return cede_read(call->fd, call->data, 1, call->deadline);
}

TEST(one_write_serves_every_reader_that_it_has_bytes_for)
{
    FOR_EACH_CROWD(crowd) FOR_EACH_LINK(kind)
    {
        struct link link = link_open(kind);
        struct call readers[3];
        for (size_t i = 0; i < COUNT_OF(readers); i++) {
            readers[i] = (struct call){make_read_of_one, .fd = link.near};
            call_start(&crowd, &readers[i]);
        }
        send_text(link.far, "\1\2\4");
        crowd_join(&crowd);
        assert_int_equal(readers[0].data[0] | readers[1].data[0] | readers[2].data[0], 7);
        link_close(link);
    }
}

/* Both see that the fd is ready. The loser must not go on into a read that blocks. */
TEST(rivals_for_one_byte_keep_their_deadlines, .seconds = 10)
{
    FOR_EACH_LINK(kind) for (int round = 0; round < 20; round++)
    {
        struct crowd crowd = {.kind = round % CROWD_KINDS};
        struct link link = link_open(kind);
        struct call rivals[4];
        for (size_t i = 0; i < COUNT_OF(rivals); i++) {
            rivals[i] = (struct call){make_read, .fd = link.near, .deadline = cede_after(2 * CEDE_MS)};
            crowd_start(&crowd, call_make, &rivals[i]);
        }
        cede_sleep(CEDE_MS);
        send_text(link.far, "x");
        crowd_join(&crowd);
        int losers = 0;
        for (size_t i = 0; i < COUNT_OF(rivals); i++) losers += rivals[i].result == -ETIMEDOUT;
        assert_in_range(losers, COUNT_OF(rivals) - 1, COUNT_OF(rivals));
        link_close(link);
    }
}
