/* As in RFC 8305: an attempt begins as soon as the one before has failed, or has gone unanswered for a moment. Those
 * that have begun go on side by side, and the first to connect wins. */
#include "core/io/connect.h"

#include <netinet/tcp.h>
#include <string.h>

#include "core/base/deadline.h"
#include "core/io/new_fd.h"

#define ATTEMPT_DELAY (250 * CEDE_MS)

/* Beyond this many the oldest is given up, so that one dial cannot take every fd. */
enum { ATTEMPTS_MAX = 16 };

struct race {
    size_t count;
    struct pollfd sockets[ATTEMPTS_MAX]; /* oldest first */
    const struct address *addresses[ATTEMPTS_MAX];
    int64_t next_begins_at, deadline;
    int error;
};

/* Alternates the IP versions, so that one that is broken costs one delay. Each keeps its own order. */
static void interleave(struct address *each, size_t count)
{
    for (size_t place = 1; place < count; place++) {
        size_t other = place;
        while (other < count && each[other].any.sa_family == each[place - 1].any.sa_family) other++;
        if (other == count) return;
        address_move_up(each, other, place);
    }
}

/* A dial to a port of this machine on which nobody listens may be given that very port, and then answers itself. */
static bool reached_itself(int fd, const struct address *dialled)
{
    struct address local, peer;
    if (os_socket_local_address(fd, &local) || address_port(&local) != address_port(dialled)) return false;
    return !os_socket_peer_address(fd, &peer) && memcmp(&local.room, &peer.room, local.length) == 0;
}

/* Gives 0, -EINPROGRESS, or why it failed. */
static int try_to_connect(int fd, const struct address *address)
{
    int error = connect_ip(fd, address);
    return !error && reached_itself(fd, address) ? -ECONNREFUSED : error;
}

static void note_failure(struct race *race, int error)
{
    race->error = error == -ECANCELED ? error : address_telling_error(race->error, error);
    race->next_begins_at = 0;
}

/* Gives the attempt's fd. */
static int withdraw(struct race *race, size_t index)
{
    int fd = race->sockets[index].fd;
    for (race->count--; index < race->count; index++) {
        race->sockets[index] = race->sockets[index + 1];
        race->addresses[index] = race->addresses[index + 1];
    }
    return fd;
}

/* Gives the attempt's fd if it has connected, and else -1. */
static int check(struct race *race, size_t index)
{
    int error = try_to_connect(race->sockets[index].fd, race->addresses[index]);
    if (error == -EINPROGRESS) return -1;
    int fd = withdraw(race, index);
    if (!error) return fd;
    cede_close(fd);
    note_failure(race, error);
    return -1;
}

static int open_socket(struct race *race, int family)
{
    if (race->count == ATTEMPTS_MAX) cede_close(withdraw(race, 0));
    int fd = new_socket(family, SOCK_STREAM, race->deadline);
    if ((fd != -EMFILE && fd != -ENFILE) || !race->count) return fd;
    cede_close(withdraw(race, 0)); /* at the fd limit, the addresses go one after another */
    return new_socket(family, SOCK_STREAM, race->deadline);
}

/* Gives the fd if it has connected already, and else -1. */
static int begin(struct race *race, const struct address *address)
{
    int fd = open_socket(race, address->any.sa_family);
    if (fd < 0) {
        note_failure(race, fd);
        return -1;
    }
    fd_adopt(fd, true);
    int error = os_socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    if (!error) error = connect_ip(fd, address);
    if (error && error != -EINPROGRESS) {
        cede_close(fd);
        note_failure(race, error);
        return -1;
    }
    race->sockets[race->count] = (struct pollfd){.fd = fd, .events = POLLOUT};
    race->addresses[race->count++] = address;
    race->next_begins_at = cede_after(ATTEMPT_DELAY);
    return check(race, race->count - 1); /* on loopback the handshake is over by now, which spares the wait */
}

static int run(struct race *race, const struct address *next, const struct address *end)
{
    int64_t deadline = race->deadline;
    for (int fd = -1;;) {
        while (fd < 0 && next < end && (!race->count || race->next_begins_at <= os_now())) fd = begin(race, next++);
        if (fd >= 0) return fd;
        if (!race->count) return race->error;
        int ready =
            cede_poll(race->sockets, race->count, next < end ? min64(race->next_begins_at, deadline) : deadline);
        if (ready < 0 && (ready != -ETIMEDOUT || deadline_has_passed(deadline))) return ready;
        for (size_t i = race->count; ready > 0 && fd < 0 && i--;)
            if (race->sockets[i].revents) fd = check(race, i);
    }
}

int connect_to_any(struct address *each, size_t count, int64_t deadline)
{
    int error = fd_yield_point(deadline);
    if (error) return error;
    interleave(each, count);
    struct race race = {.deadline = deadline};
    int result = run(&race, each, each + count);
    while (race.count) cede_close(withdraw(&race, race.count - 1));
    return result;
}

int connect_ip(int fd, const struct address *address)
{
    int error = os_socket_connect(fd, address);
    return error == -EAGAIN ? -EADDRNOTAVAIL : error; /* no port is free, which is nothing to poll for */
}
