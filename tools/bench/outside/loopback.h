/* What the programs outside the one that is measured share. A failure ends the program. */
#ifndef CEDE_BENCH_LOOPBACK_H
#define CEDE_BENCH_LOOPBACK_H

#include <err.h>
#include <netinet/in.h>
#include <sys/epoll.h>

static inline int checked(int result, const char *what)
{
    if (result < 0) err(1, "%s", what);
    return result;
}

static inline struct sockaddr_in loopback_address(long port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static inline void watch(int poller, int fd, uint32_t events, uint64_t key)
{
    checked(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){events, {.u64 = key}}), "epoll_ctl");
}

#endif
