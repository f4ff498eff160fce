/* A few milliseconds of ordinary work for each of four libraries, shared by the tests and the benchmark.
 * Nothing here uses cede. A job's output depends on its seed alone, and a call that fails ends the program. */
#ifndef CEDE_TOOLS_JOBS_H
#define CEDE_TOOLS_JOBS_H

#include <err.h>
#include <stddef.h>
#include <stdio.h>

typedef void component_job(unsigned seed, FILE *out);

/* Compresses text and expands it again. */
component_job zlib_job;

/* Fills, indexes and queries a database of its own, in memory. */
component_job sqlite_job;

/* Derives a key, then encrypts, hashes and signs. */
component_job openssl_job;

/* Runs a script of tables, strings, coroutines and errors. */
component_job lua_job;

#define REQUIRE(condition) ((condition) ? (void)0 : errx(1, "%s:%d: failed: %s", __FILE__, __LINE__, #condition))

/* Fills the buffer with words. */
void make_text(unsigned seed, unsigned char *text, size_t size);

struct sqlite3;

/* Opens a connection that threads may share. */
struct sqlite3 *sql_open(const char *path);

/* Runs the statements, formatted as by sqlite3_mprintf, and prints the rows that they give. */
void sql_run(struct sqlite3 *db, FILE *out, const char *format, ...);

/* Runs the script in a new state, with the seed as its argument, and prints the string that it returns. */
void script_run(const char *script, unsigned seed, FILE *out);

#endif
