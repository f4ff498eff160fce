#include "core/io/resolve.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/base.h"
#include "core/io/lookup.h"

/* Less time than this would not do for a distant host, so later addresses go without instead. */
#define SHARE_LEAST (300 * CEDE_MS)

struct search {
    int family;
    enum purpose purpose;
    address_use *use;
    void *context;
    int64_t deadline;
};

/* Whether this machine has no way to the address, as to any IPv6 address on a host without IPv6. */
static bool is_out_of_reach(ssize_t error)
{
    return error == -EAFNOSUPPORT || error == -EADDRNOTAVAIL || error == -ENETUNREACH;
}

/* The deadline for the first of `count` addresses. */
static int64_t share_of(const struct search *search, size_t count)
{
    int64_t deadline = search->deadline;
    if (count == 1 || search->purpose != TO_CONNECT || deadline == CEDE_FOREVER) return deadline;
    int64_t now = os_now(), left = max64(deadline, now) - now;
    return min64(deadline, now + max64(left / (int64_t)count, SHARE_LEAST));
}

static ssize_t try_each(const struct search *search, const struct address *each, size_t count)
{
    ssize_t error = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t share = share_of(search, count - i);
        ssize_t result = search->use(&each[i], search->context, share);
        if (result >= 0 || result == -ECANCELED) return result;
        if (result == -ETIMEDOUT && share == search->deadline && os_now() >= share) return result;
        if (!error || is_out_of_reach(error)) error = result;
        if (search->purpose != TO_CONNECT && !is_out_of_reach(result)) break;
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
    for (size_t i = 0, placed = 0; i < found->count; i++) {
        struct address address = found->each[i];
        if (address.any.sa_family != AF_INET) continue;
        memmove(&found->each[placed + 1], &found->each[placed], (i - placed) * sizeof address);
        found->each[placed++] = address;
    }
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
    return use(&target.address, context, deadline);
}
