/* Making sockets, to listen or to dial, and telling their addresses. */
#include <stdio.h>

#include "core/io/backoff.h"
#include "core/io/connect.h"
#include "core/io/fd.h"
#include "core/io/new_fd.h"
#include "core/io/resolve.h"
#include "core/sched/preemption.h"

static bool is_tcp(const struct network *network)
{
    return network->family != AF_UNIX && network->type == SOCK_STREAM;
}

/* ---- Listening ---- */

static int bind_and_listen(int fd, const struct network *network, const struct address *address)
{
    int error = 0;
    if (address->any.sa_family == AF_INET6)
        error = os_socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, network->family == AF_INET6);
    /* So that a server can restart while its old connections linger. On UDP it would let two share the port. */
    if (!error && is_tcp(network)) error = os_socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (!error) error = os_socket_bind(fd, address);
    return error || network->type == SOCK_DGRAM ? error : os_socket_listen(fd);
}

static ssize_t listen_at(const struct address *address, void *context, int64_t deadline)
{
    (void)deadline;
    const struct network *network = context;
    int fd = os_socket_open(address->any.sa_family, network->type);
    if (fd < 0) return fd;
    fd_adopt(fd, false);
    int error = bind_and_listen(fd, network, address);
    if (error) cede_close(fd);
    return error ? error : fd;
}

int cede_listen(const char *network, const char *address)
{
    struct network parsed;
    int error = network_parse(network, &parsed);
    return error ? error : (int)resolve_and_use(address, parsed.family, TO_BIND, listen_at, &parsed, CEDE_FOREVER);
}

/* ---- Dialling ---- */

/* Without a name no reply could come. Binding to none has the kernel pick one, unless it is gVisor. */
static int bind_to_any_name(int fd)
{
    int error = os_socket_bind(fd, &(struct address){.length = sizeof(sa_family_t), .room.ss_family = AF_UNIX});
    if (error != -EINVAL) return error;
    char name[CEDE_ADDRESS_MAX];
    (void)snprintf(name, sizeof name, "@cede-%jx-%x", (uintmax_t)os_now(), (unsigned)fd);
    struct target target;
    error = target_parse(name, AF_UNIX, &target);
    return error ? error : os_socket_bind(fd, &target.address);
}

static int connect_unix(int fd, const struct network *network, const struct address *address, int64_t deadline)
{
    int error = network->type == SOCK_DGRAM ? bind_to_any_name(fd) : 0;
    /* No event says that a full backlog has room again. */
    for (int64_t pause = 0; !error; error = back_off(-1, &pause, deadline))
        if ((error = os_socket_connect(fd, address)) != -EAGAIN) break;
    return error;
}

/* For every network but TCP. */
static ssize_t dial_at(const struct address *address, void *context, int64_t deadline)
{
    const struct network *network = context;
    int fd = new_socket(address->any.sa_family, network->type, deadline);
    if (fd < 0) return fd;
    fd_adopt(fd, false);
    int error = network->family == AF_UNIX ? connect_unix(fd, network, address, deadline) : connect_ip(fd, address);
    if (error) cede_close(fd);
    return error ? error : fd;
}

int cede_dial(const char *network, const char *address, int64_t deadline)
{
    STOP_POINT();
    struct network parsed;
    int error = network_parse(network, &parsed);
    if (error) return error;
    if (is_tcp(&parsed)) return (int)resolve_and_use(address, parsed.family, TO_CONNECT, NULL, NULL, deadline);
    return (int)resolve_and_use(address, parsed.family, TO_SEND, dial_at, &parsed, deadline);
}

/* ---- Addresses ---- */

static int print_address_of(int fd, int (*get)(int, struct address *), char text[CEDE_ADDRESS_MAX])
{
    if (!text) return -EINVAL;
    text[0] = '\0';
    struct address address;
    int error = get(fd, &address);
    return error ? error : address_print(&address, text);
}

int cede_local_address(int fd, char text[CEDE_ADDRESS_MAX])
{
    return print_address_of(fd, os_socket_local_address, text);
}

int cede_peer_address(int fd, char text[CEDE_ADDRESS_MAX])
{
    return print_address_of(fd, os_socket_peer_address, text);
}
