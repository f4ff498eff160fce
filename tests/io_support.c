#include "tests/io_support.h"

#include <fcntl.h>
#include <glob.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <termios.h>

int checked_result(ssize_t result, const char *call)
{
    if (result < 0) fail_msg("%s gave %zd (%s)", call, result, cede_strerror(result == -1 ? errno : (int)result));
    return (int)result;
}

/* ---- Fds ---- */

static struct link open_tcp(void)
{
    struct server server = server_open("tcp", "127.0.0.1:0");
    struct link link = {.far = OK(cede_dial("tcp", server.address, patient_deadline()))};
    link.near = OK(cede_accept(server.fd, patient_deadline()));
    OK(cede_close(server.fd));
    return link;
}

static struct link open_fifo(void)
{
    const char *path = scratch_path("fifo");
    OK(mkfifo(path, 0600));
    int near = OK(open(path, O_RDONLY | O_NONBLOCK)), far = OK(open(path, O_WRONLY));
    OK(fcntl(near, F_SETFL, 0));
    return (struct link){near, far};
}

static struct link open_pty(void)
{
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    if (master < 0) test_skip("pseudo-terminals");
    OK(unlockpt(master));
    int terminal = OK(open(ptsname(master), O_RDWR | O_NOCTTY));
    struct termios modes;
    OK(tcgetattr(terminal, &modes));
    cfmakeraw(&modes);
    OK(tcsetattr(terminal, TCSANOW, &modes));
    return (struct link){master, terminal};
}

struct link link_open(int kind)
{
    if (kind == LINK_TCP) return open_tcp();
    if (kind == LINK_FIFO) return open_fifo();
    if (kind == LINK_PTY) return open_pty();
    int ends[2];
    OK(kind == LINK_PIPE ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    return (struct link){ends[0], ends[1]};
}

void link_close(struct link link)
{
    OK(cede_close(link.near));
    OK(cede_close(link.far));
}

size_t fill(int fd)
{
    static const char block[1 << 16];
    /* A fixed size, or TCP would find more room as it tuned its buffer. */
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){1 << 16}, sizeof(int));
    size_t total = 0;
    for (ssize_t written; (written = cede_write(fd, block, sizeof block, cede_after(BRIEFLY))) != -ETIMEDOUT;)
        total += (size_t)OK(written);
    return total;
}

void drain(int fd, size_t size)
{
    char *data = malloc(size);
    assert_int_equal(cede_read_full(fd, data, size, patient_deadline()), size);
    free(data);
}

void send_text(int fd, const char *text)
{
    assert_int_equal(cede_write(fd, text, strlen(text), patient_deadline()), strlen(text));
}

void expect_text(int fd, const char *text)
{
    char data[64] = "";
    assert_int_equal(cede_read_full(fd, data, strlen(text), patient_deadline()), strlen(text));
    assert_string_equal(data, text);
}

static void wait_in_poller(void)
{
    struct link link = link_open(LINK_PIPE);
    assert_int_equal(cede_wait_fd(link.near, POLLIN, cede_after(CEDE_MS)), -ETIMEDOUT);
    link_close(link);
}

int open_fd_count(void)
{
    run_in_task(wait_in_poller);
    int count = 0;
    for (int fd = 0; fd < 256; fd++) {
        /* The runtime opens a file under /proc now and then, for a moment. */
        struct stat status;
        count += fstat(fd, &status) == 0 && !((status.st_mode & S_IFMT) == S_IFREG && status.st_size == 0);
    }
    return count;
}

int limit_fds(int limit)
{
    struct rlimit before;
    OK(getrlimit(RLIMIT_NOFILE, &before));
    if ((rlim_t)limit > before.rlim_max) test_skip("a higher limit on open files");
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)limit, before.rlim_max}));
    return (int)before.rlim_cur;
}

static struct {
    char *paths[64];
    size_t count;
} scratch;

static void remove_scratch(void)
{
    for (size_t i = 0; i < scratch.count; i++) {
        unlink(scratch.paths[i]);
        *strrchr(scratch.paths[i], '/') = '\0';
        rmdir(scratch.paths[i]);
    }
}

/* Not in the build folder, whose path may be too long for a socket. */
const char *scratch_path(const char *name)
{
    char folder[] = P_tmpdir "/cede-test-XXXXXX";
    assert_non_null(mkdtemp(folder));
    assert_true(scratch.count < COUNT_OF(scratch.paths));
    if (!scratch.count) OK(atexit(remove_scratch));
    OK(asprintf(&scratch.paths[scratch.count], "%s/%s", folder, name));
    return scratch.paths[scratch.count++];
}

/* ---- Sockets ---- */

struct server server_open(const char *network, const char *address)
{
    struct server server = {.fd = OK(cede_listen(network, address))};
    OK(cede_local_address(server.fd, server.address));
    return server;
}

const char *abstract_name(void)
{
    static char name[64];
    (void)snprintf(name, sizeof name, "@cede-test-%d-%jd", getpid(), (intmax_t)cede_now());
    return name;
}

struct server server_open_full(const char *network)
{
    struct server server = server_open(network, strcmp(network, "tcp") == 0 ? "127.0.0.1:0" : abstract_name());
    OK(listen(server.fd, 0)); /* which leaves room for one */
    OK(cede_close(OK(cede_dial(network, server.address, patient_deadline()))));
    OK(cede_wait_fd(server.fd, POLLIN, patient_deadline()));
    return server;
}

const char *at_port_of(const struct server *server, const char *host)
{
    static char address[CEDE_ADDRESS_MAX];
    (void)snprintf(address, sizeof address, "%s%s", host, strrchr(server->address, ':'));
    return address;
}

void enter_private_network(void)
{
    static bool entered;
    if (entered) return;
    entered = true;
    if (unshare(CLONE_NEWNET) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) test_skip("network namespaces");
    int fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
    if (ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}) != 0)
        test_skip("the right to set up a network namespace");
    OK(close(fd));
}

void set_network_option(const char *file, const char *value)
{
    enter_private_network();
    char path[128];
    (void)snprintf(path, sizeof path, "/proc/sys/net/%s", file);
    int fd = open(path, O_WRONLY);
    if (fd < 0) test_skip(path);
    OK(write(fd, value, strlen(value)));
    OK(close(fd));
}

void need_ipv6(void)
{
    struct sockaddr_in6 loopback = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int fd = socket(AF_INET6, SOCK_DGRAM, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&loopback, sizeof loopback) != 0) test_skip("IPv6");
    OK(close(fd));
}

/* ---- Calls ---- */

ssize_t make_read(struct call *call)
{
    return cede_read(call->fd, call->data, sizeof call->data - 1, call->deadline);
}

ssize_t make_write(struct call *call)
{
    return cede_write(call->fd, "w", 1, call->deadline);
}

ssize_t make_accept(struct call *call)
{
    return cede_accept(call->fd, call->deadline);
}

ssize_t make_dial(struct call *call)
{
    return cede_dial("tcp", call->address, call->deadline);
}

ssize_t make_unix_dial(struct call *call)
{
    return cede_dial("unix", call->address, call->deadline);
}

void call_make(void *arg)
{
    struct call *call = arg;
    if (!call->deadline) call->deadline = patient_deadline();
    errno = EDOM;
    call->began = true;
    call->result = call->make(call);
    assert_int_equal(errno, EDOM);
    call->ended = true;
}

static int threads_awake(void)
{
    glob_t threads;
    assert_int_equal(glob("/proc/self/task/*/stat", 0, NULL, &threads), 0);
    int awake = 0;
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char line[128] = "";
        int fd = open(threads.gl_pathv[i], O_RDONLY);
        if (fd < 0) continue; /* it has ended */
        awake += read(fd, line, sizeof line - 1) > 0 && !strstr(line, ") S ");
        close(fd);
    }
    globfree(&threads);
    return awake;
}

void call_await_waiting(struct call *call)
{
    EVENTUALLY(call->began);
    cede_sleep(CEDE_MS);
    EVENTUALLY(threads_awake() == 1);
    if (call->ended) fail_msg("the call did not wait, and gave %zd", call->result);
}

void call_start(struct crowd *crowd, struct call *call)
{
    crowd_start(crowd, call_make, call);
    call_await_waiting(call);
}

static int call_make_in_group(void *call)
{
    call_make(call);
    return 0;
}

cede_group *call_start_in_group(struct call *call)
{
    cede_group *group = cede_group_new(NULL);
    OK(cede_group_go(group, call_make_in_group, call, CEDE_FOREVER));
    call_await_waiting(call);
    return group;
}

ssize_t call_result(struct call *call)
{
    EVENTUALLY(call->ended);
    return call->result;
}
