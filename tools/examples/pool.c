/* 1,000 tasks share four connections to Redis:  pool 127.0.0.1:6379  or  pool /path/to/socket
 * First a deadline cancels requests that hold all four. The pool survives that, since no call that gives a connection
 * back can be cancelled. */
#include <cede.h>
#include <err.h>
#include <stdio.h>
#include <string.h>

enum { POOL_SIZE = 4, REQUESTS = 1000 };

static struct {
    const char *address;
    cede_sem permits; /* one for each connection that nobody is using, whether or not it is open yet */
    cede_mutex lock;
    int idle[POOL_SIZE], idle_count;
} pool = {.permits = CEDE_SEM_INIT(POOL_SIZE)};

/* Returns an fd, or an error. */
static int pool_take(int64_t deadline)
{
    int error = cede_sem_acquire(&pool.permits, deadline);
    if (error) return error;
    cede_mutex_lock(&pool.lock);
    int fd = pool.idle_count ? pool.idle[--pool.idle_count] : -1;
    cede_mutex_unlock(&pool.lock);
    if (fd < 0) fd = cede_dial(*pool.address == '/' ? "unix" : "tcp", pool.address, deadline);
    if (fd < 0) cede_sem_release(&pool.permits, 1);
    return fd;
}

/* After a request that was cut short, the connection is closed: its next user would get this one's reply. */
static void pool_give_back(int fd, bool is_reusable)
{
    if (is_reusable) {
        cede_mutex_lock(&pool.lock);
        pool.idle[pool.idle_count++] = fd;
        cede_mutex_unlock(&pool.lock);
    } else {
        cede_close(fd);
    }
    cede_sem_release(&pool.permits, 1);
}

/* Sends a command, whose reply must be PONG. */
static int request(void *command)
{
    int64_t deadline = cede_after(60 * CEDE_SEC);
    int fd = pool_take(deadline);
    if (fd < 0) return fd;
    char reply[sizeof "+PONG\r\n"] = "";
    ssize_t n = cede_write(fd, command, strlen(command), deadline);
    if (n > 0) n = cede_read_full(fd, reply, sizeof reply - 1, deadline);
    bool is_answered = strcmp(reply, "+PONG\r\n") == 0;
    pool_give_back(fd, is_answered);
    if (n < 0) return (int)n;
    return is_answered ? 0 : -EPROTO;
}

static int run_requests(char *command, int64_t deadline)
{
    cede_group *requests = cede_group_new(&(cede_group_opts){.deadline = deadline});
    if (!requests) return -ENOMEM;
    int error = 0;
    for (int i = 0; i < REQUESTS && !error; i++) error = cede_group_go(requests, request, command, CEDE_FOREVER);
    if (!error || error == -ECANCELED) error = cede_group_wait(requests, CEDE_FOREVER);
    cede_group_free(requests);
    return error;
}

int main(int argc, char **argv)
{
    if (argc != 2) errx(2, "usage: pool HOST:PORT | /PATH/TO/SOCKET");
    pool.address = argv[1];
    int error = run_requests("BLPOP example-empty-list 0\r\n", cede_after(500 * CEDE_MS));
    printf("requests that Redis never answers: %s\n", cede_strerror(error));
    error = run_requests("PING\r\n", CEDE_FOREVER);
    if (error) errx(1, "%s: %s", pool.address, cede_strerror(error));
    int permits = (int)cede_sem_value(&pool.permits);
    printf("%d more were answered, and the pool has room for %d connections\n", REQUESTS, permits);
}
