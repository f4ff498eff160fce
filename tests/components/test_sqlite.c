/* SQLite guards its allocator and each connection with pthread mutexes, and a file with locks that it sleeps on. */
#include <sqlite3.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/components/compare.h"

static sqlite3 *shared;
static char path[] = P_tmpdir "/cede-sqlite-XXXXXX";
static atomic_int increments;

TEST(private_databases_give_the_serial_bytes, .procs = 2, .also_movable = true, .env = SHORT_SLICE)
{
    expect_serial_bytes(sqlite_job);
}

static void create_counter(const char *name)
{
    shared = sql_open(name);
    sql_run(shared, stdout, "CREATE TABLE counter AS SELECT 0 AS n");
}

static long read_counter(sqlite3 *db)
{
    sqlite3_stmt *query;
    assert_int_equal(sqlite3_prepare_v2(db, "SELECT n FROM counter", -1, &query, NULL), SQLITE_OK);
    assert_int_equal(sqlite3_step(query), SQLITE_ROW);
    long n = sqlite3_column_int(query, 0);
    assert_int_equal(sqlite3_finalize(query), SQLITE_OK);
    return n;
}

/* Loses updates unless the caller's lock holds through preemption. */
static void increment_slowly(sqlite3 *db)
{
    long n = read_counter(db);
    compute_for(200 * CEDE_US);
    sql_run(db, stdout, "UPDATE counter SET n = %ld", n + 1);
    increments++;
}

static void use_shared_connection(unsigned seed, FILE *out)
{
    sql_run(shared, out,
            "INSERT INTO notes SELECT %u, value * %u FROM json_each('[2, 3, 5, 7, 11, 13]');"
            "SELECT n FROM notes WHERE owner = %u ORDER BY n;"
            "DELETE FROM notes WHERE owner = %u",
            seed, seed, seed, seed);
    /* A recursive mutex, which SQLite takes again inside: it must find the same owner. */
    sqlite3_mutex_enter(sqlite3_db_mutex(shared));
    increment_slowly(shared);
    sqlite3_mutex_leave(sqlite3_db_mutex(shared));
    sqlite_job(seed, out);
}

TEST(a_shared_connection_loses_no_update, .env = SHORT_SLICE)
{
    create_counter(":memory:");
    assert_non_null(sqlite3_db_mutex(shared));
    sql_run(shared, stdout, "CREATE TABLE notes(owner, n)");
    expect_serial_bytes(use_shared_connection);
    assert_int_equal(read_counter(shared), increments);
}

/* SQLite's own handler sleeps for up to 100 ms at a time. */
static int sleep_while_busy(void *unused, int tries)
{
    (void)unused, (void)tries;
    raw_sleep(2 * CEDE_MS);
    return true;
}

static void use_shared_file(unsigned seed, FILE *out)
{
    sqlite3 *db = sql_open(path);
    assert_int_equal(sqlite3_busy_handler(db, sleep_while_busy, NULL), SQLITE_OK);
    sql_run(db, out, "PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY; BEGIN IMMEDIATE");
    increment_slowly(db);
    sql_run(db, out, "COMMIT");
    assert_int_equal(sqlite3_close(db), SQLITE_OK);
    sqlite_job(seed, out);
}

TEST(connections_to_one_file_lose_no_update, .procs = 2, .env = SHORT_SLICE)
{
    assert_int_equal(close(mkstemp(path)), 0);
    create_counter(path);
    expect_serial_bytes(use_shared_file);
    assert_int_equal(read_counter(shared), increments);
    assert_int_equal(unlink(path), 0);
}
