/* CEDE_DEBUG=checkthreadstate. The case reads its own stderr. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/scenes.h"
#include "tests/storm.h"

#define CHECKING "CEDE_DEBUG=checkthreadstate=1"

static _Thread_local volatile long request_id, untouched;
static _Thread_local volatile char scratch[300];

static NAMED void set_request(long id)
{
    request_id = id;
}

static NAMED void write_then_sleep(void *id)
{
    set_request((long)id);
    cede_sleep(CEDE_MS);
    KEEP_FRAME();
}

static NAMED void write_two_then_yield(void *unused)
{
    (void)unused;
    set_request(-1 - untouched);
    for (size_t i = 0; i < sizeof scratch; i += 10) scratch[i] = 1;
    cede_yield();
    KEEP_FRAME();
}

#define WROTE(variable)                                                                                                \
    "cede: thread state: task [0-9]+ \"writer\" wrote the thread-local " variable " \\(.+\\) and then waited\n"

TEST(each_variable_is_named_once_for_each_place, .env = CHECKING)
{
    cede_wg running = {0};
    const cede_opts opts = {.name = "writer"};
    for (long id = 1; id <= 4; id++)
        assert_int_equal(cede_wg_go_with(&running, write_then_sleep, (void *)id, &opts), 0);
    join_tasks(&running);
    assert_int_equal(cede_wg_go_with(&running, write_two_then_yield, NULL, &opts), 0);
    join_tasks(&running);
    const char *text = text_of(STDERR_FILENO);
    assert_matches(text, WROTE("request_id") "(    .*\n){1,4}" FRAME("write_then_sleep"));
    assert_matches(text, WROTE("scratch") "(cede: .*\n)?" FRAME("cede_yield") FRAME("write_two_then_yield"));
    assert_int_equal(count_occurrences(text, "request_id"), 2);
    assert_int_equal(count_occurrences(text, "thread state"), 3);
}

static NAMED void set_key_then_sleep(void *key)
{
    assert_int_equal(pthread_setspecific(*(pthread_key_t *)key, key), 0);
    cede_sleep(CEDE_MS);
    KEEP_FRAME();
}

TEST(a_key_is_named, .env = CHECKING)
{
    pthread_key_t key;
    assert_int_equal(pthread_key_create(&key, NULL), 0);
    assert_int_equal(cede_run(set_key_then_sleep, &key), 0);
    const char *text = text_of(STDERR_FILENO);
    assert_int_equal(number_after(text, "set pthread key "), key);
    assert_matches(text, FRAME("set_key_then_sleep"));
}

static void expect_to_move(void *unused)
{
    (void)unused;
    for (int i = 0; i < 30; i++) {
        pid_t before = gettid();
        errno = EDOM;
        cede_yield();
        assert_int_equal(errno, EDOM);
        assert_int_not_equal(gettid(), before);
    }
}

static void expect_sleeps_to_move(void *unused)
{
    (void)unused;
    for (int i = 0; i < 10; i++) {
        pid_t before = gettid();
        cede_sleep(20 * CEDE_MS);
        assert_int_not_equal(gettid(), before);
    }
}

TEST(every_wait_changes_threads, .also_movable = true, .env = CHECKING)
{
    cede_wg running = {0};
    for (int i = 0; i < 3; i++) start_task(&running, expect_to_move, NULL);
    start_task(&running, expect_sleeps_to_move, NULL);
    join_tasks(&running);
}

static void use_thread_state_rightly(uint64_t *random)
{
    free(malloc(1 + random_below(random, 1000)));
    errno = (int)random_below(random, 100);
    hold_cpu_state(random);
    assert_int_equal(cede_lock_thread(), 0);
    set_request(7);
    cede_sleep(CEDE_US);
    set_request(0);
    assert_int_equal(cede_unlock_thread(), 0);
    for (int i = 0; i < 30; i++) hold_cpu_state(random);
    wait_somehow(random);
}

TEST(right_code_gets_no_report, .also_movable = true, .env = CHECKING " " SHORT_SLICE)
{
    storm_until(use_thread_state_rightly, often_moved);
    assert_string_equal(text_of(STDERR_FILENO), "");
}
