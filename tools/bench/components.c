/* How fast other people's libraries run in many tasks. */
#include <openssl/crypto.h>

#include "hogs.h"
#include "side.h"
#include "tools/components/jobs.h"

static component_job *chosen_job;

static void repeat_job(void *hog)
{
    FILE *nowhere = fopen("/dev/null", "we");
    REQUIRE(nowhere);
    for (unsigned seed = 0;; seed++) {
        chosen_job(seed, nowhere);
        hog_count_round(hog);
    }
}

/* LIBRARY [TASKS] */
static void measure(component_job *job)
{
    chosen_job = job;
    hogs_measure(argument(1, 16), repeat_job, side_start);
}

static void zlib(void)
{
    measure(zlib_job);
}

static void sqlite(void)
{
    measure(sqlite_job);
}

static void openssl(void)
{
    /* Its exit handler would free what the tasks, which never end, are using. */
    REQUIRE(OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL) == 1);
    measure(openssl_job);
}

static void lua(void)
{
    measure(lua_job);
}

const struct workload component_workloads[] = {
    {"zlib", zlib}, {"sqlite", sqlite}, {"openssl", openssl}, {"lua", lua}, {NULL, NULL},
};
