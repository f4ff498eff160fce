/* An fd's number is closed and at once given to another file. Nothing of the old one may show in the new. */
#include <fcntl.h>

#include "tests/io_support.h"

/* A new link whose near end has this number, which is free. cede hands it out itself if the link is its own. */
static struct link link_open_at(int kind, int number)
{
    OK(dup2(STDERR_FILENO, number));
    if (kind != LINK_TCP) {
        struct link link = link_open(kind);
        OK(dup2(link.near, number));
        OK(close(link.near));
        return (struct link){number, link.far};
    }
    struct server server = server_open("tcp", "127.0.0.1:0");
    struct link link = {.far = OK(cede_dial("tcp", server.address, patient_deadline()))};
    int plugs[16], plugged = 0;
    OK(close(number));
    while ((plugs[plugged] = OK(fcntl(STDERR_FILENO, F_DUPFD, 0))) < number) assert_true(++plugged < 16);
    OK(close(plugs[plugged]));
    link.near = OK(cede_accept(server.fd, patient_deadline()));
    while (plugged) OK(close(plugs[--plugged]));
    OK(cede_close(server.fd));
    assert_int_equal(link.near, number);
    return link;
}

/* Leaves the fd known to the poller, and read dry. */
static void expect_wait_and_wake(struct crowd *crowd, struct link link)
{
    struct call reader = {make_read, .fd = link.near};
    call_start(crowd, &reader);
    send_text(link.far, "n");
    crowd_join(crowd);
    assert_int_equal(reader.result, 1);
    assert_string_equal(reader.data, "n");
}

#define FOR_EACH_PAIR_OF_KINDS(old_kind, new_kind)                                                                     \
    for (int(old_kind) = 0; (old_kind) <= LINK_PIPE; (old_kind)++)                                                     \
        for (int(new_kind) = 0; (new_kind) <= LINK_PIPE; (new_kind)++)

TEST(waiters_on_a_closed_fd_never_touch_its_successor, .in_task = true)
{
    FOR_EACH_CROWD(crowd) FOR_EACH_PAIR_OF_KINDS(old_kind, new_kind)
    {
        struct link old = link_open(old_kind), new = link_open(new_kind);
        send_text(new.far, "new");
        struct call readers[] = {{make_read, .fd = old.near}, {make_read, .fd = old.near}};
        for (size_t i = 0; i < COUNT_OF(readers); i++) call_start(&crowd, &readers[i]);
        OK(cede_close(old.near));
        OK(dup2(new.near, old.near));
        crowd_join(&crowd);
        for (size_t i = 0; i < COUNT_OF(readers); i++) assert_int_equal(readers[i].result, -EBADF);
        expect_text(old.near, "new");
        expect_wait_and_wake(&crowd, (struct link){old.near, new.far});
        link_close(old);
        link_close(new);
    }
}

static void expect_clean_reuse(int (*close_fd)(int), bool keep_a_dup)
{
    FOR_EACH_CROWD(crowd) FOR_EACH_PAIR_OF_KINDS(old_kind, new_kind)
    {
        struct link old = link_open(old_kind);
        expect_wait_and_wake(&crowd, old);
        int copy = keep_a_dup ? OK(dup(old.near)) : -1;
        OK(close_fd(old.near));
        struct link new = link_open_at(new_kind, old.near);
        if (keep_a_dup) send_text(old.far, "old"); /* the poller may report this under the old number */
        expect_wait_and_wake(&crowd, new);
        if (keep_a_dup) {
            expect_text(copy, "old");
            expect_wait_and_wake(&crowd, (struct link){copy, old.far});
            OK(close_fd(copy));
        }
        OK(close_fd(old.far));
        OK(close_fd(new.near));
        OK(close_fd(new.far));
    }
}

TEST(a_number_is_reused_after_cede_close)
{
    expect_clean_reuse(cede_close, false);
}

TEST(a_number_is_reused_after_plain_close)
{
    expect_clean_reuse(close, false);
}

TEST(a_number_is_reused_after_cede_close_while_a_dup_lives)
{
    expect_clean_reuse(cede_close, true);
}

TEST(a_number_is_reused_after_plain_close_while_a_dup_lives)
{
    expect_clean_reuse(close, true);
}

TEST(a_file_comes_back_to_its_old_number)
{
    FOR_EACH_CROWD(crowd) for (int kind = 0; kind <= LINK_PIPE; kind++)
    {
        struct link link = link_open(kind);
        int copy = OK(dup(link.near));
        for (int round = 0; round < 3; round++) {
            expect_wait_and_wake(&crowd, link);
            OK(round % 2 ? close(link.near) : cede_close(link.near));
            OK(dup2(copy, link.near));
        }
        OK(close(copy));
        link_close(link);
    }
}

TEST(closing_an_fd_leaves_a_waiter_on_its_dup_alone)
{
    FOR_EACH_CROWD(crowd)
    {
        struct link link = link_open(LINK_TCP);
        struct call first = {make_read, .fd = link.near}, second = {make_read, .fd = OK(dup(link.near))};
        call_start(&crowd, &first);
        call_start(&crowd, &second);
        OK(cede_close(link.near));
        assert_int_equal(call_result(&first), -EBADF);
        send_text(link.far, "x");
        crowd_join(&crowd);
        assert_int_equal(second.result, 1);
        link_close((struct link){second.fd, link.far});
    }
}

TEST_ANYWHERE(a_regular_file_and_a_socket_take_each_others_number)
{
    struct crowd crowd = {.kind = CROWD_OF_TASKS};
    struct link link = link_open(LINK_TCP);
    expect_wait_and_wake(&crowd, link);
    int file = OK(open(scratch_path("file"), O_RDWR | O_CREAT, 0600));
    OK(dup2(file, link.near));
    send_text(link.near, "text");
    OK(lseek(file, 0, SEEK_SET));
    expect_text(link.near, "text");
    OK(close(link.near));
    expect_wait_and_wake(&crowd, link_open_at(LINK_SOCKET_PAIR, link.near));
}

/* Moves the file to a number that cede last saw as a pipe. */
static int in_place_of_a_pipe(int file)
{
    struct link pipe = link_open(LINK_PIPE);
    send_text(pipe.far, "pipe");
    expect_text(pipe.near, "pipe");
    OK(dup2(file, pipe.near));
    OK(close(file));
    OK(close(pipe.far));
    return pipe.near;
}

TEST_ANYWHERE(any_kind_of_fd_can_take_the_number_of_a_pipe)
{
    struct crowd crowd = {.kind = CROWD_OF_TASKS};
    for (int kind = 0; kind < LINK_KINDS; kind++) {
        struct link link = link_open(kind);
        link = (struct link){in_place_of_a_pipe(link.near), in_place_of_a_pipe(link.far)};
        expect_wait_and_wake(&crowd, link);
        OK(close(link.near));
        if (kind != LINK_PTY) EVENTUALLY(cede_write(link.far, "x", 1, patient_deadline()) == -EPIPE);
        OK(close(link.far));
    }
}

TEST_ANYWHERE(a_file_that_is_not_in_the_cache_can_take_the_number_of_a_pipe)
{
    const int64_t deadlines[] = {patient_deadline(), cede_now(), CEDE_NOWAIT};
    for (size_t i = 0; i < COUNT_OF(deadlines); i++) {
        int file = in_place_of_a_pipe(OK(open(scratch_path("file"), O_RDWR | O_CREAT | O_TRUNC, 0600)));
        assert_int_equal(cede_write(file, "text", 4, deadlines[i]), 4);
        OK(fdatasync(file));
        assert_int_equal(posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED), 0);
        OK(lseek(file, 0, SEEK_SET));
        file = in_place_of_a_pipe(file);
        char text[8] = "";
        assert_int_equal(cede_read(file, text, sizeof text, deadlines[i]), 4);
        assert_string_equal(text, "text");
        OK(close(file));
    }
}

TEST_ANYWHERE(an_empty_datagram_is_sent_from_the_number_of_a_pipe)
{
    int ends[2];
    OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    assert_int_equal(cede_write(in_place_of_a_pipe(ends[0]), "", 0, patient_deadline()), 0);
    assert_int_equal(recv(ends[1], &(char){0}, 1, MSG_DONTWAIT), 0);
}

/* The deadline passes, and before the call goes on its fd is closed and replaced. */
TEST(a_call_that_has_timed_out_never_touches_the_successor, .procs = 1, .in_task = true, .env = "CEDE_SLICE=1h")
{
    struct crowd crowd = {.kind = CROWD_OF_TASKS};
    for (int kind = 0; kind < LINK_KINDS; kind++) {
        struct link old = link_open(kind), new = link_open(LINK_SOCKET_PAIR);
        expect_wait_and_wake(&crowd, old);
        send_text(new.far, "new");
        int64_t deadline = cede_after(BRIEFLY);
        struct call reader = {make_read, .fd = old.near, .deadline = deadline + 1};
        crowd_start(&crowd, call_make, &reader);
        while (!reader.began) cede_yield();
        OK(cede_sleep_until(deadline));
        OK(cede_close(old.near));
        OK(dup2(new.near, old.near));
        crowd_join(&crowd);
        assert_true(reader.result == -ETIMEDOUT || reader.result == -EBADF);
        expect_text(old.near, "new");
        link_close(old);
        link_close(new);
    }
}

enum { BUSY_ROUNDS = 200 };

static void answer_each_byte(void *link)
{
    for (int round = 0; round < BUSY_ROUNDS; round++) {
        expect_text(((struct link *)link)->far, "?");
        send_text(((struct link *)link)->far, "!");
    }
}

TEST(the_number_of_a_busy_fd_is_reused_after_plain_close, .procs = 1, .in_task = true)
{
    struct crowd crowd = {.kind = CROWD_OF_TASKS};
    struct link old = link_open(LINK_SOCKET_PAIR);
    crowd_start(&crowd, answer_each_byte, &old);
    for (int round = 0; round < BUSY_ROUNDS; round++) {
        send_text(old.near, "?");
        expect_text(old.near, "!");
    }
    crowd_join(&crowd);
    OK(close(old.near));
    struct link new = link_open_at(LINK_SOCKET_PAIR, old.near);
    struct call reader = {make_read, .fd = new.near, .deadline = CEDE_FOREVER};
    crowd_start(&crowd, call_make, &reader);
    cede_yield();
    send_text(new.far, "n");
    assert_int_equal(call_result(&reader), 1);
}

/* The read has either found the fd closed, or must be woken; a lost wake-up shows as -ETIMEDOUT. */
TEST(a_close_that_races_with_a_read_always_ends_it, .in_task = true)
{
    uint64_t seed = 4;
    open_fd_count();
    FOR_EACH_CROWD(crowd) for (int round = 0; round < 300; round++)
    {
        struct link link = link_open(round % LINK_FIFO);
        /* A high number, which no file that the runtime opens meanwhile will get. */
        struct call reader = {make_read, .fd = OK(fcntl(link.near, F_DUPFD, 100))};
        crowd_start(&crowd, call_make, &reader);
        for (int64_t until = random_deadline(&seed); cede_now() < until;) cede_yield();
        OK(cede_close(reader.fd));
        crowd_join(&crowd);
        assert_int_equal(reader.result, -EBADF);
        link_close(link);
    }
}

TEST_ANYWHERE(a_datagram_socket_of_another_family_can_take_the_number)
{
    struct server udp = server_open("udp", "127.0.0.1:0"), local = server_open("unixgram", abstract_name());
    int number = OK(cede_listen("udp", "127.0.0.1:0"));
    for (int round = 0; round < 4; round++) {
        const struct server *right = round % 2 ? &local : &udp;
        int fresh = OK(socket(round % 2 ? AF_UNIX : AF_INET, SOCK_DGRAM, 0));
        OK(dup2(fresh, number));
        OK(close(fresh));
        if (round == 1) /* where this text is a path */
            assert_int_equal(cede_write_to(number, "x", 1, udp.address, patient_deadline()), -ENOENT);
        for (int i = 0; i < 2; i++) {
            assert_int_equal(cede_write_to(number, "y", 1, right->address, patient_deadline()), 1);
            expect_text(right->fd, "y");
        }
    }
}
