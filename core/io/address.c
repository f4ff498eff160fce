/* Nothing here depends on the program's locale, so the C library's number and letter-case functions are not used. */
#include "core/io/address.h"

#include <arpa/inet.h>
#include <string.h>

#define DIGITS "0123456789"
#define NAME_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_"
#define PATH_OFFSET offsetof(struct sockaddr_un, sun_path)

enum { LABEL_MAX = 63 };

/* ---- IP addresses ---- */

uint16_t address_port(const struct address *address)
{
    return ntohs(address->any.sa_family == AF_INET ? address->v4.sin_port : address->v6.sin6_port);
}

void address_set_port(struct address *address, uint16_t port)
{
    *(address->any.sa_family == AF_INET ? &address->v4.sin_port : &address->v6.sin6_port) = htons(port);
}

struct address address_of_this_host(int family, bool every_interface, uint16_t port)
{
    struct address address = {.length = family == AF_INET ? sizeof address.v4 : sizeof address.v6,
                              .room.ss_family = family};
    address_set_port(&address, port);
    if (every_interface) return address;
    if (family == AF_INET)
        address.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    else
        address.v6.sin6_addr = in6addr_loopback;
    return address;
}

bool address_is_v6_wildcard(const struct address *address)
{
    return address->any.sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
}

void address_unmap(struct address *address)
{
    if (address->any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr)) return;
    struct address plain = address_of_this_host(AF_INET, true, address_port(address));
    plain.v4.sin_addr.s_addr = address->v6.sin6_addr.s6_addr32[3];
    *address = plain;
}

/* ---- Lists of addresses ---- */

void address_move_up(struct address *each, size_t from, size_t to)
{
    struct address address = each[from];
    memmove(&each[to + 1], &each[to], (from - to) * sizeof address);
    each[to] = address;
}

bool address_is_out_of_reach(int error)
{
    return error == -EAFNOSUPPORT || error == -EADDRNOTAVAIL || error == -ENETUNREACH;
}

int address_telling_error(int so_far, int further)
{
    return !so_far || address_is_out_of_reach(so_far) ? further : so_far;
}

/* ---- Parsing ---- */

static const struct known_network {
    const char *name;
    struct network network;
} known_networks[] = {
    {"tcp", {AF_UNSPEC, SOCK_STREAM}},         {"tcp4", {AF_INET, SOCK_STREAM}},
    {"tcp6", {AF_INET6, SOCK_STREAM}},         {"udp", {AF_UNSPEC, SOCK_DGRAM}},
    {"udp4", {AF_INET, SOCK_DGRAM}},           {"udp6", {AF_INET6, SOCK_DGRAM}},
    {"unix", {AF_UNIX, SOCK_STREAM}},          {"unixgram", {AF_UNIX, SOCK_DGRAM}},
    {"unixpacket", {AF_UNIX, SOCK_SEQPACKET}}, {0},
};

int network_parse(const char *text, struct network *network)
{
    char name[sizeof "unixpacket"] = "";
    if (!text || strlen(text) >= sizeof name) return -EINVAL;
    for (size_t i = 0; text[i]; i++) name[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
    const struct known_network *known = known_networks;
    while (known->name && strcmp(known->name, name) != 0) known++;
    *network = known->network;
    return known->name ? 0 : -EINVAL;
}

/* Whether `text` holds nothing but `characters`, as an empty one does. */
static bool is_all(const char *text, const char *characters)
{
    return !text[strspn(text, characters)];
}

/* Gives -1 for anything but digits that come to at most `most`. */
static int64_t parse_number(const char *text, int64_t most)
{
    if (!*text || !is_all(text, DIGITS)) return -1;
    int64_t number = 0;
    while (*text && number <= most) number = number * 10 + (*text++ - '0');
    return number <= most ? number : -1;
}

static bool parse_unix(const char *text, struct address *address)
{
    bool abstract = text[0] == '@';
    size_t length = strlen(text), size = length + !abstract; /* only a path ends in a zero */
    if (length == abstract || size > sizeof address->local.sun_path) return false;
    address->local.sun_family = AF_UNIX;
    address->length = (socklen_t)(PATH_OFFSET + size);
    memcpy(address->local.sun_path + abstract, text + abstract, length - abstract);
    return true;
}

static bool parse_zone(const char *zone, struct target *target)
{
    size_t size = strlen(zone) + 1;
    if (is_all(zone, DIGITS)) {
        int64_t index = parse_number(zone, UINT32_MAX);
        target->address.v6.sin6_scope_id = (uint32_t)index;
        return index >= 0;
    }
    if (size > sizeof target->zone || !is_all(zone, NAME_CHARACTERS ".")) return false;
    memcpy(target->zone, zone, size);
    return true;
}

/* `host` is what stood between the brackets. */
static bool parse_v6(char *host, struct target *target)
{
    struct address *address = &target->address;
    *address = address_of_this_host(AF_INET6, true, target->port);
    char *percent = strchr(host, '%');
    if (percent) *percent = '\0';
    if (inet_pton(AF_INET6, host, &address->v6.sin6_addr) != 1) return false;
    address_unmap(address);
    return !percent || (address->any.sa_family == AF_INET6 && parse_zone(percent + 1, target));
}

/* getaddrinfo would make an address of "127.1", "0177.0.0.1" or "0x7f000001". No real name ends in such a label. */
static bool starts_with_number_label(const char *label)
{
    bool hex = label[0] == '0' && (label[1] == 'x' || label[1] == 'X');
    char after = label[hex ? 2 + strspn(label + 2, DIGITS "abcdefABCDEF") : strspn(label, DIGITS)];
    return !after || after == '.';
}

static bool is_host_name(const char *name)
{
    for (const char *label = name;;) {
        const char *end = label + strspn(label, NAME_CHARACTERS);
        if (end == label || end - label > LABEL_MAX || label[0] == '-' || end[-1] == '-') return false;
        if (!*end || strcmp(end, ".") == 0) return end - name <= HOST_NAME_MAX && !starts_with_number_label(label);
        if (*end != '.') return false;
        label = end + 1;
    }
}

static bool parse_ip(const char *text, int family, struct target *target)
{
    const char *colon = strrchr(text, ':');
    if (!colon) return false;
    size_t length = (size_t)(colon - text);
    int64_t port = parse_number(colon + 1, UINT16_MAX);
    if (port < 0 || length >= sizeof target->name) return false;
    target->port = (uint16_t)port;
    char *host = memcpy(target->name, text, length);

    if (host[0] == '[' && host[length - 1] == ']') {
        host[length - 1] = '\0';
        if (!parse_v6(host + 1, target)) return false;
    } else {
        target->address = address_of_this_host(AF_INET, true, target->port);
        if (inet_pton(AF_INET, host, &target->address.v4.sin_addr) != 1) {
            target->kind = length ? TARGET_NAMED : TARGET_NO_HOST;
            return !length || is_host_name(host);
        }
    }
    return family == AF_UNSPEC || family == target->address.any.sa_family;
}

int target_parse(const char *text, int family, struct target *target)
{
    memset(target, 0, sizeof *target);
    if (!text) return -EINVAL;
    return (family == AF_UNIX ? parse_unix(text, &target->address) : parse_ip(text, family, target)) ? 0 : -EINVAL;
}

/* ---- Printing ---- */

/* These give the end of what they wrote. Every datagram's sender is printed, and printf would cost more than the rest
 * of the call. */
static char *print_number(char *text, uint32_t number)
{
    for (uint32_t rest = number; rest >= 10; rest /= 10) text++;
    char *end = text + 1;
    do *text-- = DIGITS[number % 10];
    while (number /= 10);
    return end;
}

static char *print_v4(char *text, const struct sockaddr_in *address)
{
    for (int shift = 24; shift >= 0; shift -= 8) {
        text = print_number(text, ntohl(address->sin_addr.s_addr) >> shift & UINT8_MAX);
        if (shift) *text++ = '.';
    }
    return text;
}

static char *print_v6(char *text, const struct sockaddr_in6 *address)
{
    *text++ = '[';
    inet_ntop(AF_INET6, &address->sin6_addr, text, INET6_ADDRSTRLEN);
    text += strlen(text);
    if (address->sin6_scope_id) text = print_number(stpcpy(text, "%"), address->sin6_scope_id);
    return stpcpy(text, "]");
}

static void print_ip(struct address address, char text[CEDE_ADDRESS_MAX])
{
    address_unmap(&address);
    text = address.any.sa_family == AF_INET ? print_v4(text, &address.v4) : print_v6(text, &address.v6);
    *print_number(stpcpy(text, ":"), address_port(&address)) = '\0';
}

static void print_unix(const struct address *address, char text[CEDE_ADDRESS_MAX])
{
    const char *path = address->local.sun_path;
    size_t length = address->length > PATH_OFFSET ? address->length - PATH_OFFSET : 0;
    if (length > sizeof address->local.sun_path) length = sizeof address->local.sun_path; /* a full path has no zero */
    if (length && path[0]) length = strnlen(path, length);
    if (length && path[0] == '@') text = stpcpy(text, "./"); /* a file, not an abstract name */
    for (size_t i = 0; i < length; i++) text[i] = (char)(path[i] ? path[i] : '@');
    text[length] = '\0';
}

int address_print(const struct address *address, char text[CEDE_ADDRESS_MAX])
{
    int family = address->any.sa_family;
    text[0] = '\0';
    if (family == AF_INET || family == AF_INET6)
        print_ip(*address, text);
    else if (family == AF_UNIX)
        print_unix(address, text);
    else
        return -EAFNOSUPPORT;
    return 0;
}
