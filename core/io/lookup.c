/* getaddrinfo cannot be interrupted, so a task of its own makes the call and offers the answer on a channel with no
 * room. An asker who gives up closes the channel. So either the answer changes hands, or the send fails and the task
 * frees it. */
#include "core/io/lookup.h"

#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/deadline.h"

/* Each look-up holds a thread. Without a limit, a silent name server would leave none for other tasks. */
enum { LOOKUPS_MAX = 128 };

/* The resolver's modules expect a thread's stack, whatever CEDE_STACK says. */
enum { LOOKUP_STACK = 1 << 20 };

struct question {
    struct target target;
    int family;
    cede_chan *reply;
};

struct answer {
    int error;
    struct addresses *found;
};

/* ---- The limit ---- */

static struct {
    cede_mutex lock;
    cede_cond freed;
    int taken;
} places;

static int take_place(int64_t deadline)
{
    int error = 0;
    cede_mutex_lock(&places.lock);
    while (!error && places.taken == LOOKUPS_MAX) error = cede_cond_wait(&places.freed, &places.lock, deadline);
    if (!error) places.taken++;
    cede_mutex_unlock(&places.lock);
    return error;
}

static void give_place_back(void)
{
    cede_mutex_lock(&places.lock);
    places.taken--;
    cede_mutex_unlock(&places.lock);
    cede_cond_signal(&places.freed);
}

/* ---- The task ---- */

static int error_of(int status)
{
    if (status == EAI_NONAME || status == EAI_NODATA || status == EAI_ADDRFAMILY) return -CEDE_ENOHOST;
    if (status == EAI_MEMORY) return -ENOMEM;
    bool out_of_fds = status == EAI_SYSTEM && (errno == EMFILE || errno == ENFILE);
    return out_of_fds ? -errno : -CEDE_ELOOKUP;
}

static struct addresses *copy_addresses(const struct addrinfo *list, uint16_t port)
{
    size_t count = 0;
    for (const struct addrinfo *entry = list; entry; entry = entry->ai_next) count++;
    struct addresses *found = calloc(1, sizeof *found + count * sizeof *found->each);
    for (; found && list; list = list->ai_next) {
        struct address *address = &found->each[found->count++];
        memcpy(&address->room, list->ai_addr, address->length = list->ai_addrlen);
        address_set_port(address, port);
        address_unmap(address);
    }
    return found;
}

static struct answer ask_resolver(const struct question *question)
{
    /* Any one socket type, or each address would come once for every type. */
    struct addrinfo hints = {.ai_family = question->family, .ai_socktype = SOCK_STREAM}, *list;
    int status = getaddrinfo(question->target.name, NULL, &hints, &list);
    if (status) return (struct answer){.error = error_of(status)};
    struct addresses *found = copy_addresses(list, question->target.port);
    freeaddrinfo(list);
    return (struct answer){found ? 0 : -ENOMEM, found};
}

static void dispose_of(struct question *question)
{
    cede_chan_free(question->reply);
    KEEPING_ERRNO(free(question));
}

static void answer_question(void *arg)
{
    struct question *question = arg;
    cede_blocking_begin();
    struct answer answer = ask_resolver(question);
    cede_blocking_end();
    give_place_back();
    if (cede_chan_send(question->reply, &answer, CEDE_FOREVER)) free(answer.found);
    dispose_of(question);
} // NOLINT(clang-analyzer-unix.Malloc): the receiver has the answer

/* ---- The asker ---- */

static int start_asking(const struct target *target, int family, cede_chan *reply)
{
    struct question *question;
    KEEPING_ERRNO(question = malloc(sizeof *question));
    if (!question) return -ENOMEM;
    *question = (struct question){*target, family, cede_chan_ref(reply)};
    int error = cede_go_with(answer_question, question, &(cede_opts){.name = "lookup", .stack_size = LOOKUP_STACK});
    if (error) dispose_of(question);
    return error;
}

int lookup(const struct target *target, int family, struct addresses **found, int64_t deadline)
{
    if (deadline_has_passed(deadline)) return -ETIMEDOUT;
    int error = take_place(deadline);
    if (error) return error;
    cede_chan *reply = cede_chan_new(sizeof(struct answer), 0);
    error = reply ? start_asking(target, family, reply) : -ENOMEM;
    if (error) give_place_back();

    struct answer answer = {0};
    if (!error) error = cede_chan_recv(reply, &answer, deadline);
    cede_chan_close(reply);
    cede_chan_free(reply);
    *found = answer.found;
    return error ? error : answer.error;
}
