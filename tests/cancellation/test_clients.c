/* Blocking clients whose server never answers. Each retries after EINTR, and must give up after ECANCELED. */
#include <arpa/inet.h>
#include <curl/curl.h>
#include <hiredis/hiredis.h>
#include <postgresql/libpq-fe.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tests/cancellation/trial.h"

enum { WIDTH = 100 };

static char port[8];

static void note_port_of(int fd)
{
    char address[CEDE_ADDRESS_MAX];
    OK(cede_local_address(fd, address));
    (void)snprintf(port, sizeof port, "%s", strrchr(address, ':') + 1);
}

/* Ten thousand connections in TIME_WAIT would leave other programs short of ports. */
static void reset_on_close(int fd)
{
    OK(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger)));
}

/* ---- hiredis ---- */

static redisContext *observer;

static redisContext *connect_to_redis(void)
{
    redisContext *redis = redisConnect("127.0.0.1", (int)strtol(port, NULL, 10));
    assert_non_null(redis);
    if (!redis->err) return redis;
    redisFree(redis);
    return NULL;
}

/* The socket stays bound, which reserves the port; with SO_REUSEADDR, Redis can still listen on it. */
static pid_t start_redis(void)
{
    int fd = OK(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    OK(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
    OK(bind(fd, (struct sockaddr *)&address, sizeof address));
    note_port_of(fd);
    pid_t pid = OK(fork());
    if (pid == 0) {
        OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
        child_become((const char *[]){"redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir",
                                      test_built("tests"), "--loglevel", "warning", NULL});
    }
    EVENTUALLY((observer = connect_to_redis()));
    return pid;
}

static int redis_statistic(const char *label)
{
    redisReply *reply = redisCommand(observer, "INFO");
    assert_non_null(reply);
    int count = (int)number_after(reply->str, label);
    freeReplyObject(reply);
    return count;
}

/* In this order, since clients of the round before count as blocked until Redis sees their resets. */
static void await_pops(int count)
{
    static int connections = 1; /* the observer's */
    connections += count;
    EVENTUALLY(redis_statistic("total_connections_received:") == connections &&
               redis_statistic("connected_clients:") == count + 1 && redis_statistic("blocked_clients:") == count);
}

static int pop_from_an_empty_list(void *unused)
{
    (void)unused;
    redisContext *redis = connect_to_redis();
    assert_non_null(redis);
    reset_on_close(redis->fd);
    cede_interruptible_begin();
    void *reply = redisCommand(redis, "BLPOP empty 0");
    int error = errno;
    cede_interruptible_end();
    assert_null(reply);
    assert_int_equal(redis->err, REDIS_ERR_IO);
    redisFree(redis);
    return -error;
}

TEST(hiredis_gives_up_a_blocking_pop, TRIAL)
{
    pid_t server = start_redis();
    trial_run((struct trial){.call = pop_from_an_empty_list, .width = WIDTH, .await_calls = await_pops});
    EVENTUALLY(redis_statistic("connected_clients:") == 1);
    redisFree(observer);
    OK(kill(server, SIGKILL));
    OK(waitpid(server, NULL, 0));
}

/* ---- A listener that never answers ---- */

static void ignore_request(void *arg)
{
    int fd = (int)(intptr_t)arg;
    char bytes[512];
    reset_on_close(fd);
    assert_true(cede_read(fd, bytes, sizeof bytes, CEDE_FOREVER) > 0);
    trial_arrive();
    while (cede_read(fd, bytes, sizeof bytes, CEDE_FOREVER) > 0) continue;
    OK(cede_close(fd));
}

static void accept_for_ever(void *listener)
{
    for (;;) OK(cede_go(ignore_request, (void *)(intptr_t)OK(cede_accept((int)(intptr_t)listener, CEDE_FOREVER))));
}

static void start_silent_listener(void)
{
    int fd = OK(cede_listen("tcp", "127.0.0.1:0"));
    note_port_of(fd);
    OK(cede_go(accept_for_ever, (void *)(intptr_t)fd));
}

/* ---- libpq ---- */

static int connect_to_postgres(void *unused)
{
    (void)unused;
    const char *keys[] = {"hostaddr", "port", "user", "password", "gssencmode", "connect_timeout", NULL};
    const char *values[] = {"127.0.0.1", port, "nobody", "none", "disable", "0", NULL};
    cede_interruptible_begin();
    PGconn *connection = PQconnectdbParams(keys, values, false);
    cede_interruptible_end();
    assert_int_equal(PQstatus(connection), CONNECTION_BAD);
    assert_contains(PQerrorMessage(connection), strerror(ECANCELED));
    PQfinish(connection);
    return -ECANCELED;
}

TEST(libpq_gives_up_connecting, TRIAL)
{
    start_silent_listener();
    trial_run((struct trial){.call = connect_to_postgres, .width = WIDTH});
}

/* ---- libcurl ---- */

static int fetch_a_page(void *unused)
{
    (void)unused;
    char url[32];
    (void)snprintf(url, sizeof url, "http://127.0.0.1:%s/", port);
    CURL *curl = curl_easy_init();
    assert_non_null(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROXY, ""); /* whatever the environment says */
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    cede_interruptible_begin();
    CURLcode result = curl_easy_perform(curl);
    cede_interruptible_end();
    assert_int_not_equal(result, CURLE_OK);
    curl_easy_cleanup(curl);
    return -ECANCELED;
}

TEST(libcurl_gives_up_a_transfer, TRIAL)
{
    assert_int_equal(curl_global_init(CURL_GLOBAL_DEFAULT), CURLE_OK);
    start_silent_listener();
    trial_run((struct trial){.call = fetch_a_page, .width = WIDTH});
}
