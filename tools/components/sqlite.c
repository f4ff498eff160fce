#include <sqlite3.h>
#include <stdarg.h>

#include "jobs.h"

sqlite3 *sql_open(const char *path)
{
    sqlite3 *db;
    REQUIRE(sqlite3_open_v2(path, &db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_FULLMUTEX, NULL) == 0);
    return db;
}

static int print_row(void *out, int count, char **values, char **names)
{
    (void)names;
    for (int i = 0; i < count; i++) fprintf(out, "%s%c", values[i] ? values[i] : "null", i + 1 < count ? '|' : '\n');
    return 0;
}

void sql_run(sqlite3 *db, FILE *out, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    char *sql = sqlite3_vmprintf(format, values), *message;
    va_end(values);
    REQUIRE(sql);
    if (sqlite3_exec(db, sql, print_row, out, &message) != SQLITE_OK) errx(1, "SQLite: %s, in: %s", message, sql);
    sqlite3_free(sql);
}

void sqlite_job(unsigned seed, FILE *out)
{
    sqlite3 *db = sql_open(":memory:");
    sql_run(db, out,
            "CREATE TABLE sales(id INTEGER PRIMARY KEY, shop TEXT, amount INTEGER);"
            "WITH RECURSIVE draws(id, x) AS"
            "  (VALUES(1, %u + 1) UNION ALL SELECT id + 1, x * 48271 %% 2147483647 FROM draws WHERE id < 1000)"
            "  INSERT INTO sales SELECT id, 'shop ' || (x %% 37), x %% 1000 FROM draws;"
            "CREATE INDEX by_shop ON sales(shop, amount);"
            "BEGIN; DELETE FROM sales WHERE amount < 200; ROLLBACK;"
            "SELECT shop, count(*), avg(amount), group_concat(amount) FROM sales GROUP BY shop ORDER BY 3, 1;",
            seed);
    REQUIRE(sqlite3_close(db) == SQLITE_OK);
}
