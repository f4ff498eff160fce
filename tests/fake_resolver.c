#include "tests/fake_resolver.h"

#include <dlfcn.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support.h"

atomic_int resolver_calls, resolver_returns;

static const char *_Atomic answer = "127.0.0.1";
static atomic_bool released;

void resolver_answer(const char *hosts)
{
    answer = hosts;
}

void resolver_release(void)
{
    released = true;
}

static int real_getaddrinfo(const char *name, const struct addrinfo *hints, struct addrinfo **list)
{
    __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
    return real(name, NULL, hints, list);
}

/* The C library makes each entry, so that its freeaddrinfo can free them. */
static int list_hosts(const char *hosts, struct addrinfo hints, struct addrinfo **list)
{
    hints.ai_flags |= AI_NUMERICHOST;
    char *words = strdup(hosts), *rest;
    struct addrinfo **end = list;
    for (char *host = strtok_r(words, " ", &rest); host; host = strtok_r(NULL, " ", &rest))
        if (real_getaddrinfo(host, &hints, end) == 0)
            while (*end) end = &(*end)->ai_next;
    free(words);
    return end == list ? EAI_NODATA : 0;
}

static int answer_for(const char *name, const struct addrinfo *hints, struct addrinfo **list)
{
    if (strcmp(name, "localhost") == 0) return list_hosts("::1 127.0.0.1", *hints, list);
    if (strcmp(name, "silent.test") == 0) return EAI_AGAIN;
    while (strncmp(name, "slow", 4) == 0 && !released) usleep(20000);
    return strstr(name, ".test") ? list_hosts(answer, *hints, list) : EAI_NONAME;
}

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **list)
{
    assert_null(service);
    if (strcmp(name, "system.test") == 0) return real_getaddrinfo("localhost", hints, list);
    resolver_calls++;
    int status = answer_for(name, hints, list);
    errno = ENOTTY; /* as the real one leaves it changed */
    resolver_returns++;
    return status;
}
