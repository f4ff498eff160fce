/* The examples that talk to Redis and PostgreSQL. Each case starts its own server, on a Unix socket in a new folder. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/background.h"

/* If a request held a thread while it waited, the rest could never begin. */
#define FEW_THREADS "CEDE_MAXTHREADS=16"

static const char *place; /* Redis's socket, or PostgreSQL's folder; $0 in a script */

static void need_databases(void)
{
#ifdef WITHOUT_DATABASES
    test_skip("a native build without a sanitizer");
#endif
}

static struct child shell(const char *script, const char *argument)
{
    return child_exec((const char *[]){"sh", "-c", script, place, argument, NULL},
                      (struct child_options){.seconds = 90});
}

static struct background shell_in_background(const char *script)
{
    return background_start((const char *[]){"sh", "-c", script, place, NULL}, true);
}

static void stop_server(const struct background *server, int signal)
{
    OK(kill(server->pid, signal));
    struct child ended = background_finish(server);
    assert_exited(&ended, 0);
}

/* ---- Redis ---- */

static const char *redis_cli(const char *command)
{
    return shell("redis-cli -s \"$0\" $1", command).out;
}

static struct background start_redis(void)
{
    need_databases();
    place = scratch_path("redis");
    struct background server =
        shell_in_background("exec redis-server --port 0 --unixsocket \"$0\" --dir \"${0%/*}\" --save ''");
    EVENTUALLY(strcmp(redis_cli("ping"), "PONG\n") == 0);
    return server;
}

static struct background start_redis_workers(void)
{
    struct background workers = background_start((const char *[]){test_built("examples/redis"), place, NULL}, true);
    EVENTUALLY(number_after(redis_cli("info clients"), "blocked_clients:") == 500);
    return workers;
}

static void give_each_worker_a_job(const struct background *workers)
{
    /* The last is longer than one read. */
    shell("redis-cli -s \"$0\" rpush example-jobs $(seq 499) $(printf %09999d 500)", NULL);
    struct child ended = background_finish(workers);
    assert_exited(&ended, 0);
    assert_int_equal(count_occurrences(ended.out, "took "), 500);
    assert_lacks(ended.out, "thread state");
    assert_contains(ended.out, "00500\n");
    for (int job = 1; job < 500; job++) {
        char line[32];
        (void)snprintf(line, sizeof line, "took %d\n", job);
        assert_contains(ended.out, line);
    }
}

TEST(five_hundred_redis_requests_wait_on_a_few_threads, .env = FEW_THREADS)
{
    struct background server = start_redis(), workers = start_redis_workers();
    give_each_worker_a_job(&workers);
    stop_server(&server, SIGTERM);
}

TEST(the_checker_is_silent_on_the_redis_example, .procs = 2, .env = CHECKING_THREAD_STATE)
{
    struct background server = start_redis(), workers = start_redis_workers();
    give_each_worker_a_job(&workers);
    stop_server(&server, SIGTERM);
}

TEST(the_redis_example_says_what_went_wrong, .procs = 2)
{
    struct background server = start_redis(), workers = start_redis_workers();
    const char *argv[] = {test_built("examples/redis"), place, NULL};
    redis_cli("set example-jobs text");
    struct child refused = child_exec(argv, (struct child_options){0});
    assert_exited(&refused, 1);
    assert_contains(refused.err, "Redis says: WRONGTYPE");

    stop_server(&server, SIGTERM);
    struct child abandoned = background_finish(&workers);
    assert_exited(&abandoned, 1);
    assert_contains(abandoned.out, "Connection reset by peer");

    struct child alone = child_exec(argv, (struct child_options){0});
    assert_exited(&alone, 1);
    assert_contains(alone.err, "No such file or directory");
}

static double connections_to_redis(void)
{
    return number_after(redis_cli("info stats"), "total_connections_received:");
}

TEST(the_pool_is_whole_after_a_deadline_has_cancelled_its_users, .env = CHECKING_THREAD_STATE)
{
    struct background server = start_redis();
    const char *argv[] = {test_built("examples/pool"), place, NULL};
    double before = connections_to_redis();
    struct child pool = child_exec(argv, (struct child_options){0});
    assert_exited(&pool, 0);
    assert_string_equal(pool.out, "requests that Redis never answers: Connection timed out\n"
                                  "1000 more were answered, and the pool has room for 4 connections\n");
    assert_string_equal(pool.err, "");
    /* At most four before the deadline and four after it, and this one of redis-cli's. */
    assert_in_range(connections_to_redis() - before, 2, 9);
    stop_server(&server, SIGTERM);

    struct child alone = child_exec(argv, (struct child_options){0});
    assert_exited(&alone, 1);
    assert_contains(alone.err, "No such file or directory");
}

/* ---- PostgreSQL ---- */

/* Its server refuses to run as root. A change of user clears the signal that a parent's death sends. */
#define AS_OWNER                                                                                                       \
    "set -e; cd /; for bin in /usr/lib/postgresql/*/bin; do PATH=$bin:$PATH; done; as=;"                               \
    "[ $(id -u) != 0 ] || { chown nobody \"${0%/*}\";"                                                                 \
    "as=\"setpriv --reuid=nobody --regid=$(id -g nobody) --clear-groups --pdeathsig=KILL\"; };"

static const char *psql(const char *sql)
{
    return shell("psql -XAtqc \"$1\"", sql).out;
}

static struct background start_postgresql(void)
{
    need_databases();
    place = scratch_path("data");
    /* No setting of the user's may lead a client to another server. */
    for (char **entry = environ; *entry;) {
        if (strncmp(*entry, "PG", 2) != 0) {
            entry++;
            continue;
        }
        char *name = strndup(*entry, strcspn(*entry, "="));
        OK(unsetenv(name));
        free(name);
    }
    OK(setenv("PGHOST", place, 1));
    OK(setenv("PGUSER", "postgres", 1));
    OK(setenv("LC_ALL", "C", 1));
    struct child made = shell(AS_OWNER "exec $as initdb --no-sync -A trust -U postgres \"$0\"", NULL);
    assert_exited(&made, 0);
    struct background server = shell_in_background(
        AS_OWNER "exec $as postgres -D \"$0\" -k \"$0\" -h '' -F -N 200 -B 128 -c log_min_messages=panic");
    EVENTUALLY(strcmp(psql("select 1"), "1\n") == 0);
    return server;
}

static struct child run_query(const char *sql, const char *env)
{
    const char *argv[] = {test_built("examples/postgresql"), "dbname=postgres", sql, NULL};
    return child_exec(argv, (struct child_options){.env = env, .seconds = 50});
}

/* No query ends until all 50 have begun, and the case has added one to their count. */
static void check_that_queries_wait_together(void)
{
    psql("create sequence begun");
    const char *sql = "select nextval('begun');"
                      "do 'begin while (select last_value from begun) <= 50 loop perform pg_sleep(0.1); end loop; end';"
                      "select 'done'";
    const char *argv[] = {"env", FEW_THREADS, test_built("examples/postgresql"), "dbname=postgres", sql, NULL};
    struct background clients = background_start(argv, true);
    EVENTUALLY(strcmp(psql("select last_value from begun"), "50\n") == 0);
    psql("select nextval('begun')");
    struct child ended = background_finish(&clients);
    assert_exited(&ended, 0);
    assert_int_equal(count_occurrences(ended.out, "done\n"), 50);
}

/* Query and result each take many trips through a socket's buffer, or libpq's. */
static void check_long_texts_under_the_checker(void)
{
    char *sql;
    OK(asprintf(&sql, "select length('%0120000d'), repeat('x', 300000)", 0));
    struct child clients = run_query(sql, CHECKING_THREAD_STATE);
    free(sql);
    assert_exited(&clients, 0);
    assert_int_equal(count_occurrences(clients.out, "120000\n"), 50);
    assert_string_equal(clients.err, "");
}

static void check_that_an_error_cancels_the_rest(void)
{
    struct child clients = run_query("copy (select 1) to stdout", NULL);
    assert_exited(&clients, 1);
    assert_contains(clients.err, "Operation not supported");

    psql("create sequence countdown start 49 increment -1 minvalue 0 maxvalue 49");
    clients = run_query("select 1 / nextval('countdown'); select pg_sleep(100)", NULL);
    assert_exited(&clients, 1);
    assert_int_equal(count_occurrences(clients.err, "division by zero"), 1);
}

/* One case, since a new database takes seconds to make. */
TEST(fifty_postgresql_queries_wait_on_a_few_threads_and_report_errors, .procs = 2, .seconds = 200)
{
    struct background server = start_postgresql();
    check_that_queries_wait_together();
    check_long_texts_under_the_checker();
    check_that_an_error_cancels_the_rest();
    stop_server(&server, SIGINT);

    struct child alone = run_query("select 1", NULL);
    assert_exited(&alone, 1);
    assert_contains(alone.err, "No such file or directory");
    shell("rm -r \"$0\"", NULL);
}
