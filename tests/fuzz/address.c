/* Input: network|address|the bytes of a socket address. It opens no socket and looks nothing up. */
#include <arpa/inet.h>

#include "core/io/address.h"
#include "tests/fuzz/fuzz.h"

static void check_target(const struct target *target, int family)
{
    if (target->kind == TARGET_NAMED) {
        REQUIRE(!inet_aton(target->name, &(struct in_addr){0})); /* which getaddrinfo would take for a number */
        REQUIRE(!strpbrk(target->name, " :%[]/\\"));
    }
    if (target->kind != TARGET_EXACT) return;
    REQUIRE(family == AF_UNSPEC || family == target->address.any.sa_family);
    char text[CEDE_ADDRESS_MAX];
    struct target again;
    REQUIRE(address_print(&target->address, text) == 0);
    REQUIRE(target_parse(text, family, &again) == 0 && again.kind == TARGET_EXACT);
    REQUIRE(again.address.length == target->address.length);
    REQUIRE(memcmp(&again.address.room, &target->address.room, again.address.length) == 0);
}

static void check_printing(struct input bytes)
{
    size_t size = (size_t)(bytes.end - bytes.next);
    struct address address = {.length = (socklen_t)size};
    memcpy(&address.room, bytes.next, size < sizeof address.room ? size : sizeof address.room);
    char text[CEDE_ADDRESS_MAX];
    struct target target;
    if (address_print(&address, text) == 0 && address.any.sa_family != AF_UNIX)
        REQUIRE(target_parse(text, AF_UNSPEC, &target) == 0 && target.port == address_port(&address));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = input_of(data, size);
    char *name = take_string(&input), *text = take_string(&input);
    struct network network = {AF_UNSPEC, SOCK_STREAM};
    struct target target;
    if (network_parse(name, &network) != 0) network.family = AF_UNSPEC;
    if (target_parse(text, network.family, &target) == 0) check_target(&target, network.family);
    check_printing(input);
    free(name);
    free(text);
    return 0;
}
