/* An echo server that exits cleanly on SIGTERM or Ctrl-C:  shutdown 127.0.0.1:7000 5
 * It stops accepting, gives its clients that many seconds to finish, and then cancels them. exit does not stop tasks,
 * so main returns only when they have all ended. A second signal ends the program at once. */
#include <cede.h>
#include <err.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static cede_group *clients;
static atomic_int accepted, finished;

static void print_totals(void)
{
    printf("at exit: %d accepted, %d finished\n", accepted, finished);
}

static int echo(void *connection)
{
    int fd = (int)(intptr_t)connection;
    char buffer[4096];
    for (ssize_t n; (n = cede_read(fd, buffer, sizeof buffer, CEDE_FOREVER)) > 0;)
        if (cede_write(fd, buffer, (size_t)n, CEDE_FOREVER) != n) break;
    if (cede_canceled()) {
        cede_shield_begin(); /* a cancelled task's write would fail at once */
        cede_write(fd, "closing\n", 8, cede_after(CEDE_SEC));
        cede_shield_end();
    }
    cede_close(fd);
    finished++;
    return 0; /* an error would cancel the other clients */
}

static int accept_clients(void *listener)
{
    for (int fd; (fd = cede_accept(*(int *)listener, CEDE_FOREVER)) != -ECANCELED;) {
        if (fd < 0)
            cede_sleep(10 * CEDE_MS); /* at the fd limit, until a connection ends */
        else if (cede_group_go(clients, echo, (void *)(intptr_t)fd, CEDE_FOREVER) < 0)
            cede_close(fd);
        else
            accepted++;
    }
    return 0;
}

int main(int argc, char **argv)
{
    char *end = NULL;
    double grace = argc == 3 ? strtod(argv[2], &end) : -1;
    if (!(grace >= 0 && grace < 1e9) || *end) errx(2, "usage: shutdown ADDRESS SECONDS");
    int listener = cede_listen("tcp", argv[1]);
    if (listener < 0) errx(1, "cannot listen on %s: %s", argv[1], cede_strerror(listener));
    cede_chan *signals = cede_signal_new((int[]){SIGTERM, SIGINT}, 2);
    cede_group *acceptor = cede_group_new(NULL);
    clients = cede_group_new(NULL);
    if (!signals || !acceptor || !clients || cede_group_go(acceptor, accept_clients, &listener, CEDE_FOREVER) < 0)
        errx(1, "cannot start");
    atexit(print_totals);
    char bound[CEDE_ADDRESS_MAX];
    cede_local_address(listener, bound);
    printf("listening on %s\n", bound);
    fflush(stdout);

    cede_chan_recv(signals, NULL, CEDE_FOREVER);
    cede_chan_free(signals);   /* the signals get their usual effect back */
    cede_group_free(acceptor); /* cancels its task, and waits for it */
    cede_close(listener);
    cede_group_wait(clients, cede_after((int64_t)(grace * CEDE_SEC)));
    cede_group_free(clients);
}
