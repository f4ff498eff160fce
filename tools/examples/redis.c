/* 500 tasks each wait for a job from Redis, with no thread for each:  redis 127.0.0.1:6379  or  redis /path/to/socket
 * Give them jobs within a minute, with:  redis-cli rpush example-jobs one two three
 * hiredis formats the commands and parses the replies, and cede does the reading and writing. */
#include <cede.h>
#include <err.h>
#include <hiredis/hiredis.h>
#include <stdarg.h>
#include <stdio.h>

enum { WORKERS = 500 };

struct redis {
    int fd;
    redisReader *reader;
};

/* Like redisCommand. Returns 0 with a reply to free, or an error, after which the connection must be closed. */
static int redis_call(struct redis *redis, redisReply **reply, int64_t deadline, const char *format, ...)
{
    char *command, buffer[4096];
    va_list arguments;
    va_start(arguments, format);
    int length = redisvFormatCommand(&command, format, arguments);
    va_end(arguments);
    if (length < 0) return -EINVAL;
    ssize_t n = 0;
    for (ssize_t sent = 0; n >= 0 && sent < length; sent += n) /* after a short write, the next one says why */
        n = cede_write(redis->fd, command + sent, (size_t)(length - sent), deadline);
    redisFreeCommand(command);
    if (n < 0) return (int)n;

    while (redisReaderGetReply(redis->reader, (void **)reply) == REDIS_OK) {
        if (*reply) return 0;
        n = cede_read(redis->fd, buffer, sizeof buffer, deadline);
        if (n <= 0) return n < 0 ? (int)n : -ECONNRESET;
        if (redisReaderFeed(redis->reader, buffer, (size_t)n) != REDIS_OK) break;
    }
    return -EPROTO;
}

static int take_job(void *server)
{
    const char *address = server;
    int64_t deadline = cede_after(60 * CEDE_SEC);
    struct redis redis = {.fd = cede_dial(*address == '/' ? "unix" : "tcp", address, deadline)};
    if (redis.fd < 0) return redis.fd;
    redis.reader = redisReaderCreate();
    redisReply *reply = NULL;
    int error = redis.reader ? redis_call(&redis, &reply, deadline, "BLPOP %s 0", "example-jobs") : -ENOMEM;
    if (reply && reply->type == REDIS_REPLY_ARRAY && reply->elements == 2) {
        printf("took %s\n", reply->element[1]->str);
    } else if (reply) {
        fprintf(stderr, "Redis says: %s\n", reply->str ? reply->str : "nothing");
        error = -EPROTO;
    }
    freeReplyObject(reply);
    if (redis.reader) redisReaderFree(redis.reader);
    cede_close(redis.fd);
    return error; /* the first error cancels the other workers */
}

int main(int argc, char **argv)
{
    if (argc != 2) errx(2, "usage: redis HOST:PORT | /PATH/TO/SOCKET");
    cede_group *workers = cede_group_new(NULL);
    if (!workers) errx(1, "cannot make a group");
    int error = 0;
    for (int i = 0; i < WORKERS && !error; i++) error = cede_group_go(workers, take_job, argv[1], CEDE_FOREVER);
    if (!error || error == -ECANCELED) error = cede_group_wait(workers, CEDE_FOREVER);
    cede_group_free(workers);
    if (error) errx(1, "%s: %s", argv[1], cede_strerror(error));
    return 0;
}
