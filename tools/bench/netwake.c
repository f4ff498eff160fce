/* How soon a task that waits for the network answers. */
#include <err.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hogs.h"
#include "side.h"

#define PERIOD (2 * MS)

enum { MESSAGE = 64, MOST_TRIPS = WINDOW / PERIOD + 1 };

/* Shared with the client. */
struct trips {
    size_t count;
    int64_t times[MOST_TRIPS];
};

static int checked(int result, const char *call)
{
    if (result < 0) fail_with(errno, call);
    return result;
}

/* Makes a connection over loopback. The client's end blocks. */
static void connect_pair(int *client, int *server)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int listener = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
    checked(bind(listener, (struct sockaddr *)&address, size), "bind");
    checked(listen(listener, 1), "listen");
    checked(getsockname(listener, (struct sockaddr *)&address, &size), "getsockname");
    *client = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
    checked(connect(*client, (struct sockaddr *)&address, size), "connect");
    checked(setsockopt(*client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), "setsockopt");
    *server = side_accept(listener);
    close(listener);
}

/* A process of its own that makes only blocking system calls, so that no scheduler but the server's is measured. */
static _Noreturn void run_client(int fd, struct trips *trips)
{
    char message[MESSAGE] = {0};
    sleep_thread(50 * MS);
    for (int64_t start = measure_now(); trips->count < MOST_TRIPS && measure_now() - start < WINDOW;) {
        int64_t before = measure_now();
        if (write(fd, message, MESSAGE) != MESSAGE || recv(fd, message, MESSAGE, MSG_WAITALL) != MESSAGE) _exit(1);
        int64_t time = trips->times[trips->count++] = measure_now() - before;
        sleep_thread(PERIOD - time % PERIOD);
    }
    _exit(0);
}

/* netwake [SPINNERS] */
static void netwake(void)
{
    long spinners = argument(0, 0);
    struct trips *trips = mmap(NULL, sizeof *trips, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (trips == MAP_FAILED) fail_with(errno, "mmap");
    int client_fd, fd;
    connect_pair(&client_fd, &fd);
    pid_t client = checked(fork(), "fork");
    if (client == 0) {
        close(fd);
        run_client(client_fd, trips);
    }
    close(client_fd);

    /* The pthreads side is confined to P CPUs; its client must be as free as the others'. */
    cpu_set_t cpus;
    checked(sched_getaffinity(getppid(), sizeof cpus, &cpus), "sched_getaffinity");
    checked(sched_setaffinity(client, sizeof cpus, &cpus), "sched_setaffinity");

    hogs_start(spinners, hog_spin, side_start);
    for (char message[MESSAGE]; side_read_full(fd, message, MESSAGE) && side_write(fd, message, MESSAGE);) continue;
    int status;
    checked(waitpid(client, &status, 0), "waitpid");
    if (status != 0) errx(1, "netwake: the client failed");
    report_durations(trips->times, trips->count);
}

const struct workload network_workloads[] = {{"netwake", netwake}, {NULL, NULL}};
