/* stdio streams. */
#include <fcntl.h>
#include <stdlib.h>

#include "platform/platform.h"
#include "tests/callers.h"
#include "tests/io_support.h"
#include "tests/reports.h"

static FILE *open_stream(int fd, const char *mode)
{
    FILE *stream = cede_fdopen(fd, mode);
    assert_non_null(stream);
    assert_int_equal(cede_stream_set_deadline(stream, patient_deadline()), 0);
    return stream;
}

static void expect_line(FILE *stream, const char *expected)
{
    char line[64];
    assert_non_null(fgets(line, sizeof line, stream));
    assert_string_equal(line, expected);
}

static void send_in_pieces(void *link)
{
    static const char *const pieces[] = {"half a", " line\n4", "2 ", "rest"};
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        cede_sleep(CEDE_MS);
        send_text(((struct link *)link)->far, pieces[i]);
    }
    OK(cede_close(((struct link *)link)->far));
}

TEST_EACH_CALLER(reads_wait_for_the_rest_and_fclose_closes_the_fd)
{
    for (int kind = LINK_TCP; kind <= LINK_FIFO; kind++) {
        struct link link = link_open(kind);
        FILE *stream = open_stream(link.near, "r");
        cede_wg wg = {0};
        start_task(&wg, send_in_pieces, &link);
        expect_line(stream, "half a line\n");
        char text[8] = "";
        assert_int_equal(fscanf(stream, "%7s ", text), 1);
        assert_string_equal(text, "42");
        assert_int_equal(fread(text, 1, sizeof text, stream), 4);
        assert_true(feof(stream) && !ferror(stream));
        join_tasks(&wg);
        assert_int_equal(fclose(stream), 0);
        assert_int_equal(fcntl(link.near, F_GETFD), -1);
    }
}

enum { LINES = 20000 };

static void print_lines(void *stream)
{
    for (int i = 0; i < LINES; i++) assert_true(fprintf(stream, "%20d\n", i) == 21);
    assert_int_equal(fclose(stream), 0);
}

static void scan_lines(void *stream)
{
    char word[21];
    for (int i = 0; i < LINES; i++) {
        assert_int_equal(fscanf(stream, "%20s", word), 1);
        assert_int_equal(strtol(word, NULL, 10), i);
    }
    assert_int_equal(fscanf(stream, "%20s", word), EOF);
    assert_int_equal(fclose(stream), 0);
}

TEST(formatted_calls_wait_on_many_streams_at_once, .also_movable = true, .env = "CEDE_SLICE=200us")
{
    struct crowd crowd = {.kind = CROWD_OF_TASKS};
    for (int i = 0; i < 4; i++) {
        struct link link = link_open(LINK_PIPE);
        crowd_start(&crowd, print_lines, open_stream(link.far, "w"));
        crowd_start(&crowd, scan_lines, open_stream(link.near, "r"));
    }
    crowd_join(&crowd);
}

TEST_ANYWHERE(a_write_between_reads_loses_no_input)
{
    struct link link = link_open(LINK_TCP);
    FILE *stream = open_stream(link.near, "r+");
    send_text(link.far, "one\ntwo\nthree\n");
    expect_line(stream, "one\n");
    assert_true(fputs("1", stream) >= 0);
    assert_int_equal(fflush(stream), 0);
    expect_text(link.far, "1");
    expect_line(stream, "two\n");
    assert_int_equal(fprintf(stream, "%d", 2), 1);
    expect_line(stream, "three\n");
    assert_int_equal(fclose(stream), 0);
    expect_text(link.far, "2");
}

TEST_EACH_CALLER(a_deadline_fails_a_call_and_the_stream_can_go_on)
{
    struct link link = link_open(LINK_SOCKET_PAIR);
    FILE *stream = open_stream(link.near, "r+");
    int64_t deadline = cede_after(BRIEFLY);
    OK(cede_stream_set_deadline(stream, deadline));
    assert_int_equal(fgetc(stream), EOF);
    assert_int_equal(errno, ETIMEDOUT);
    assert_true(cede_now() >= deadline && ferror(stream) && !feof(stream));
    clearerr(stream);
    send_text(link.far, "late\n");
    OK(cede_stream_set_deadline(stream, CEDE_FOREVER));
    expect_line(stream, "late\n");

    fill(link.near);
    OK(cede_stream_set_deadline(stream, cede_after(BRIEFLY)));
    assert_true(fputs("no room", stream) >= 0);
    assert_int_equal(fclose(stream), EOF);
    assert_int_equal(errno, ETIMEDOUT);
}

/* Closes the stream, and gives the error of its last call as cede's own calls would. */
static ssize_t finish_call(FILE *stream, bool failed, int errno_before)
{
    ssize_t result = failed ? -errno : 0;
    (void)fclose(stream);
    errno = errno_before;
    return result;
}

static ssize_t make_fgets(struct call *call)
{
    FILE *stream = open_stream(call->fd, "r");
    int errno_before = errno;
    return finish_call(stream, !fgets(call->data, sizeof call->data, stream), errno_before);
}

static ssize_t make_fscanf(struct call *call)
{
    FILE *stream = open_stream(call->fd, "r");
    int errno_before = errno;
    return finish_call(stream, fscanf(stream, "%15s", call->data) != 1, errno_before);
}

static ssize_t make_fprintf(struct call *call)
{
    FILE *stream = open_stream(call->fd, "w");
    int errno_before = errno;
    return finish_call(stream, fprintf(stream, "%*d", 2 * BUFSIZ, 1) < 0, errno_before);
}

TEST(cancellation_ends_a_read_and_a_write)
{
    struct link link = link_open(LINK_SOCKET_PAIR);
    fill(link.near);
    struct call calls[] = {{.make = make_fgets, .fd = OK(dup(link.near))}, {.make = make_fprintf, .fd = link.near}};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        cede_group_free(call_start_in_group(&calls[i]));
        assert_int_equal(call_result(&calls[i]), -ECANCELED);
    }
}

static void expect_no_threads_for(ssize_t (*make)(struct call *))
{
    enum { WAITERS = 40 };
    struct call calls[WAITERS] = {0};
    struct link links[WAITERS];
    cede_wg waiters = {0};
    for (int i = 0; i < WAITERS; i++) {
        links[i] = link_open(LINK_SOCKET_PAIR);
        fill(calls[i].fd = links[i].near);
        calls[i].make = make;
        start_task(&waiters, call_make, &calls[i]);
    }
    for (int i = 0; i < WAITERS; i++) EVENTUALLY(calls[i].began);
    call_await_waiting(&calls[0]);
    assert_in_range(read_stats().threads, 1, WAITERS / 2);
    for (int i = 0; i < WAITERS; i++) OK(cede_close(links[i].far));
    join_tasks(&waiters);
}

TEST(waiters_take_no_thread, .procs = 1)
{
    expect_no_threads_for(make_fgets);
    expect_no_threads_for(make_fprintf);
    if (!CPU_CACHES_THREAD_POINTER) expect_no_threads_for(make_fscanf);
}

/* In no header of glibc's. */
void _pthread_cleanup_push(struct _pthread_cleanup_buffer *buffer, void (*routine)(void *), void *arg);
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *buffer, int execute);

/* The next task's longjmp would walk a handler that fscanf had left on the thread. */
TEST(a_wait_in_fscanf_leaves_no_cleanup_handler_on_the_thread, .procs = 1, .in_task = true, .env = "CEDE_SLICE=1s")
{
    struct link link = link_open(LINK_SOCKET_PAIR);
    struct call call = {.make = make_fscanf, .fd = link.near};
    cede_wg wg = {0};
    start_until_it_waits(&wg, call_make, &call);
    struct _pthread_cleanup_buffer probe;
    _pthread_cleanup_push(&probe, return_at_once, NULL);
    _pthread_cleanup_pop(&probe, false);
    assert_null(probe.__prev);
    OK(cede_close(link.far));
    join_tasks(&wg);
}

TEST_ANYWHERE(a_write_to_a_closed_peer_fails_without_a_signal)
{
    struct link link = link_open(LINK_PIPE);
    OK(cede_close(link.near));
    assert_int_equal(make_fprintf(&(struct call){.fd = link.far}), -EPIPE);
}

TEST_ANYWHERE(a_regular_file_seeks_and_appends)
{
    const char *path = scratch_path("stream");
    FILE *stream = open_stream(OK(open(path, O_RDWR | O_CREAT | O_TRUNC, 0600)), "w+b");
    assert_true(fputs("one\ntwo\n", stream) >= 0);
    assert_int_equal(fseek(stream, 4, SEEK_SET), 0);
    expect_line(stream, "two\n");
    assert_int_equal(ftell(stream), 8);
    assert_int_equal(fclose(stream), 0);

    stream = open_stream(OK(open(path, O_RDWR)), "a+");
    expect_line(stream, "one\n");
    assert_int_equal(fseek(stream, 0, SEEK_SET), 0);
    assert_true(fputs("three\n", stream) >= 0);
    assert_int_equal(fclose(stream), 0);
    assert_string_equal(text_of(OK(open(path, O_RDONLY))), "one\ntwo\nthree\n");
}

static void leave_unflushed(void *unused)
{
    (void)unused;
    assert_true(fputs("last words", open_stream(STDOUT_FILENO, "w")) >= 0);
    exit(0);
}

TEST(exit_flushes_a_stream, .procs = 1)
{
    struct child child = child_call(leave_unflushed, NULL, (struct child_options){0});
    assert_exited(&child, 0);
    assert_contains(child.out, "last words");
}

TEST(bad_arguments_are_refused_with_the_reason_and_leave_the_fd_open, .procs = 1)
{
    struct link link = link_open(LINK_PIPE);
    assert_null(cede_fdopen(-1, "r"));
    expect_one_report("fd -1 is not open");
    assert_null(cede_fdopen(link.near, "rw"));
    expect_one_report("\"rw\" is not a mode");
    assert_null(cede_fdopen(link.near, NULL));
    expect_one_report("\"\" is not a mode");
    assert_null(cede_fdopen(link.near, "w"));
    expect_one_report("is not open for mode \"w\"");
    assert_int_equal(cede_stream_set_deadline(stdin, CEDE_FOREVER), -EINVAL);
    assert_int_equal(cede_stream_set_deadline(NULL, CEDE_FOREVER), -EINVAL);
    link_close(link);
}
