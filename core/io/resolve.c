#include "core/io/resolve.h"

#include <stdlib.h>

#include "core/base/base.h"
#include "core/io/connect.h"
#include "core/io/lookup.h"

struct search {
    int family;
    enum purpose purpose;
    address_use *use;
    void *context;
    int64_t deadline;
};

static ssize_t try_each(const struct search *search, struct address *each, size_t count)
{
    if (search->purpose == TO_CONNECT) return connect_to_any(each, count, search->deadline);
    int error = 0;
    for (size_t i = 0; i < count; i++) {
        ssize_t result = search->use(&each[i], search->context, search->deadline);
        if (result >= 0 || !address_is_out_of_reach((int)result)) return result;
        error = (int)result;
    }
    return error;
}

static ssize_t try_this_host(const struct search *search, int first_family, uint16_t port)
{
    struct address each[2];
    size_t count = 0;
    for (int i = 0, family = first_family; i < 2; i++, family = family == AF_INET ? AF_INET6 : AF_INET)
        if (search->family == AF_UNSPEC || search->family == family)
            each[count++] = address_of_this_host(family, search->purpose == TO_BIND, port);
    return try_each(search, each, count);
}

/* Where only one address gets used, both ends must pick the same, and every client can reach an IPv4 one. */
static void put_v4_first(struct addresses *found)
{
    for (size_t i = 0, placed = 0; i < found->count; i++)
        if (found->each[i].any.sa_family == AF_INET) address_move_up(found->each, i, placed++);
}

static int look_up_in_place(const struct target *target, int family, struct addresses **found)
{
    cede_shield_begin();
    cede_blocking_begin();
    int error = lookup(target, family, found, CEDE_FOREVER);
    cede_blocking_end();
    cede_shield_end();
    return error;
}

static ssize_t try_name(const struct search *search, const struct target *target)
{
    struct addresses *found;
    int error = search->purpose == TO_BIND ? look_up_in_place(target, search->family, &found)
                                           : lookup(target, search->family, &found, search->deadline);
    if (error) return error;
    if (search->purpose != TO_CONNECT) put_v4_first(found);
    ssize_t result = try_each(search, found->each, found->count);
    KEEPING_ERRNO(free(found));
    return result;
}

ssize_t resolve_and_use(const char *text, int family, enum purpose purpose, address_use *use, void *context,
                        int64_t deadline)
{
    struct search search = {family, purpose, use, context, deadline};
    struct target target;
    int error = target_parse(text, family, &target);
    if (error) return error;
    if (purpose != TO_BIND && deadline > CEDE_NOWAIT && cede_canceled()) return -ECANCELED;

    if (target.kind == TARGET_NAMED) return try_name(&search, &target);
    if (target.kind == TARGET_NO_HOST)
        return try_this_host(&search, purpose == TO_BIND ? AF_INET6 : AF_INET, target.port);
    /* A dual-stack listener gives "[::]" as its address, even where IPv6 is switched off. */
    if (purpose != TO_BIND && address_is_v6_wildcard(&target.address))
        return try_this_host(&search, AF_INET6, target.port);
    if (target.zone[0]) {
        int index = os_interface_index(target.zone);
        if (index < 0) return index;
        target.address.v6.sin6_scope_id = (uint32_t)index;
    }
    return try_each(&search, &target.address, 1);
}
