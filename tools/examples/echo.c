/* An echo server with a task for each connection:  echo 127.0.0.1:7000  */
#include <cede.h>
#include <err.h>
#include <stdio.h>

static void echo(void *connection)
{
    int fd = (int)(intptr_t)connection;
    char buffer[4096];
    for (ssize_t n; (n = cede_read(fd, buffer, sizeof buffer, cede_after(60 * CEDE_SEC))) > 0;)
        if (cede_write(fd, buffer, (size_t)n, cede_after(60 * CEDE_SEC)) != n) break;
    cede_close(fd);
}

int main(int argc, char **argv)
{
    const char *address = argc > 1 ? argv[1] : "127.0.0.1:0";
    int listener = cede_listen("tcp", address);
    if (listener < 0) errx(1, "cannot listen on %s: %s", address, cede_strerror(listener));
    char bound[CEDE_ADDRESS_MAX];
    cede_local_address(listener, bound);
    printf("listening on %s\n", bound);
    fflush(stdout);

    for (;;) {
        int fd = cede_accept(listener, CEDE_FOREVER);
        if (fd < 0)
            cede_sleep(10 * CEDE_MS); /* at the fd limit, until a connection ends */
        else if (cede_go(echo, (void *)(intptr_t)fd) < 0)
            cede_close(fd);
    }
}
