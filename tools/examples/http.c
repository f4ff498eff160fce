/* An HTTP server whose quick route, /, stays quick while /slow computes for a second:  http 127.0.0.1:8080
 * On SIGTERM or Ctrl-C it stops listening, closes idle connections, answers the requests that it has read, and ends. */
#include <cede.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

/* How long a client has to send a request, and to take the response. */
#define PATIENCE (3 * CEDE_SEC)

static cede_group *server;

static bool respond(int fd, const char *status, const char *body)
{
    char text[256];
    int n = snprintf(text, sizeof text, "HTTP/1.1 %s\r\nContent-Length: %zu\r\n\r\n%s", status, strlen(body), body);
    cede_shield_begin(); /* a response goes out even during shutdown */
    ssize_t written = cede_write(fd, text, (size_t)n, cede_after(PATIENCE));
    cede_shield_end();
    return written == n;
}

/* Returns whether the connection stays open. */
static bool answer(int fd, const char *request)
{
    if (strncmp(request, "GET ", 4) != 0) {
        respond(fd, "501 Not Implemented", "");
        return false; /* a body may follow */
    }
    if (strncmp(request, "GET / ", 6) == 0) return respond(fd, "200 OK", "quick\n");
    if (strncmp(request, "GET /slow ", 10) != 0) return respond(fd, "404 Not Found", "try / or /slow\n");
    for (int64_t end = cede_after(CEDE_SEC); cede_now() < end;) /* stands for real work: it never yields */
        for (volatile int i = 0; i < 100000; i++) continue;
    return respond(fd, "200 OK", "slow\n");
}

/* Reads until the buffer holds a request's head, and returns its length; 0 if there will be none. */
static size_t read_head(int fd, char *buffer, size_t size, size_t *held)
{
    int64_t deadline = cede_after(PATIENCE);
    char *end;
    while (!(end = memmem(buffer, *held, "\r\n\r\n", 4))) {
        if (*held == size) respond(fd, "431 Request Header Fields Too Large", "too long\n");
        ssize_t n = *held < size ? cede_read(fd, buffer + *held, size - *held, deadline) : 0;
        if (n <= 0) return 0;
        *held += (size_t)n;
    }
    *end = '\0';
    return (size_t)(end - buffer) + 4;
}

static int serve(void *connection)
{
    int fd = (int)(intptr_t)connection;
    char buffer[8192];
    for (size_t held = 0, length; (length = read_head(fd, buffer, sizeof buffer, &held));) {
        if (!answer(fd, buffer) || strcasestr(buffer, "\nConnection: close") || strstr(buffer, " HTTP/1.0")) break;
        memmove(buffer, buffer + length, held -= length);
    }
    cede_close(fd);
    return 0; /* an error would cancel the whole server */
}

static int accept_all(void *listener)
{
    for (int fd; (fd = cede_accept(*(int *)listener, CEDE_FOREVER)) != -ECANCELED;) {
        if (fd < 0)
            cede_sleep(10 * CEDE_MS); /* at the fd limit, until a connection ends */
        else if (cede_group_go(server, serve, (void *)(intptr_t)fd, CEDE_FOREVER) < 0)
            cede_close(fd);
    }
    return cede_close(*(int *)listener);
}

int main(int argc, char **argv)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigaddset(&stop, SIGINT);
    sigprocmask(SIG_BLOCK, &stop, NULL); /* before cede's first use, so that tasks inherit it */

    const char *address = argc > 1 ? argv[1] : "127.0.0.1:0";
    int listener = cede_listen("tcp", address);
    if (listener < 0) errx(1, "cannot listen on %s: %s", address, cede_strerror(listener));
    char bound[CEDE_ADDRESS_MAX];
    cede_local_address(listener, bound);
    server = cede_group_new(NULL);
    if (!server || cede_group_go(server, accept_all, &listener, CEDE_FOREVER) < 0) errx(1, "cannot start a task");
    printf("listening on %s\n", bound);
    fflush(stdout);

    sigwait(&stop, &(int){0});
    cede_group_free(server); /* cancels every task, and waits for them */
    puts("stopped");
    return 0;
}
