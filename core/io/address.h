/* Networks and addresses as text. Nothing here makes a system call, allocates or changes errno. */
#pragma once

#include <net/if.h>
#include <stdint.h>

#include "cede.h"
#include "platform/net.h"

#define HOST_NAME_MAX 253

struct network {
    int family; /* AF_UNSPEC for either IP version */
    int type;
};

/* What the text of an address says. */
struct target {
    enum { TARGET_EXACT, TARGET_NO_HOST, TARGET_NAMED } kind;
    uint16_t port;
    struct address address;       /* of an exact one */
    char zone[IF_NAMESIZE];       /* the interface, if an IPv6 address names one */
    char name[HOST_NAME_MAX + 2]; /* with room for a final dot */
};

/* Both give 0 or -EINVAL, and take a null text. */
int network_parse(const char *text, struct network *network);
int target_parse(const char *text, int family, struct target *target);

/* Gives 0, or -EAFNOSUPPORT and an empty text. */
int address_print(const struct address *address, char text[CEDE_ADDRESS_MAX]);

/* These take either IP version. */
uint16_t address_port(const struct address *address);
void address_set_port(struct address *address, uint16_t port);

/* The address that stands for every interface, or else the loopback address. */
struct address address_of_this_host(int family, bool every_interface, uint16_t port);

bool address_is_v6_wildcard(const struct address *address);

/* Turns an IPv4-mapped address into the IPv4 address that it stands for, and leaves any other alone. */
void address_unmap(struct address *address);

/* Moves an address of a list to an earlier place. The others keep their order. */
void address_move_up(struct address *each, size_t from, size_t to);

/* Whether the error means that this machine has no way to the address, as to any IPv6 one on a host without IPv6. */
bool address_is_out_of_reach(int error);

/* Which to report, of the error so far, if any, and that of a further address. */
int address_telling_error(int so_far, int further);
