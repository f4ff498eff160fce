/* 50 tasks each run a query on PostgreSQL, with no thread for each:  postgresql dbname=shop 'select pg_sleep(1)'
 * libpq's asynchronous calls do the work, and the task waits for the socket between them. */
#include <cede.h>
#include <err.h>
#include <postgresql/libpq-fe.h>

enum { CLIENTS = 50 };

static const char *settings, *query;

/* Finishes what PQconnectStart began. Returns 0, an error of the wait, or -EIO, which PQerrorMessage explains. */
static int pg_connect(PGconn *db, int64_t deadline)
{
    if (PQstatus(db) == CONNECTION_BAD) return -EIO;
    for (int need = PGRES_POLLING_WRITING; need != PGRES_POLLING_OK; need = PQconnectPoll(db)) {
        if (need == PGRES_POLLING_FAILED) return -EIO;
        /* Ask for the socket each time: libpq opens another for each address that it tries. */
        int ready = cede_wait_fd(PQsocket(db), need == PGRES_POLLING_READING ? POLLIN : POLLOUT, deadline);
        if (ready < 0) return ready;
    }
    return PQsetnonblocking(db, 1) == 0 ? 0 : -EIO;
}

/* Like PQexec, it leaves the last result in *last, to clear. After an error the connection must be closed. */
static int pg_exec(PGconn *db, const char *sql, PGresult **last, int64_t deadline)
{
    if (!PQsendQuery(db, sql)) return -EIO;
    for (int unsent; (unsent = PQflush(db)) >= 0;) {
        if (unsent || PQisBusy(db)) {
            int ready = cede_wait_fd(PQsocket(db), unsent ? POLLIN | POLLOUT : POLLIN, deadline);
            if (ready < 0) return ready;
            if (!PQconsumeInput(db)) break;
            continue;
        }
        PGresult *result = PQgetResult(db); /* it would block the thread if libpq were busy */
        if (!result) return PQresultStatus(*last) == PGRES_FATAL_ERROR ? -EIO : 0;
        PQclear(*last);
        *last = result;
        ExecStatusType status = PQresultStatus(result);
        if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH) return -ENOTSUP;
    }
    return -EIO;
}

static int ask(void *unused)
{
    (void)unused;
    int64_t deadline = cede_after(60 * CEDE_SEC);
    PGconn *db = PQconnectStart(settings);
    if (!db) return -ENOMEM;
    PGresult *result = NULL;
    int error = pg_connect(db, deadline);
    if (!error) error = pg_exec(db, query, &result, deadline);
    if (!error && PQntuples(result) && PQnfields(result)) printf("%s\n", PQgetvalue(result, 0, 0));
    if (error == -EIO) fputs(PQerrorMessage(db), stderr);
    PQclear(result);
    PQfinish(db);
    return error; /* the first error cancels the other clients */
}

int main(int argc, char **argv)
{
    if (argc != 3) errx(2, "usage: postgresql CONNECTION-STRING SQL");
    settings = argv[1];
    query = argv[2];
    cede_group *clients = cede_group_new(NULL);
    if (!clients) errx(1, "cannot make a group");
    int error = 0;
    for (int i = 0; i < CLIENTS && !error; i++) error = cede_group_go(clients, ask, NULL, CEDE_FOREVER);
    if (!error || error == -ECANCELED) error = cede_group_wait(clients, CEDE_FOREVER);
    cede_group_free(clients);
    if (error && error != -EIO) warnx("%s", cede_strerror(error));
    return error != 0;
}
