/* getaddrinfo cannot be interrupted, so a task of its own makes the call. Whoever asks the same question meanwhile
 * waits for that task too, and takes a copy of its answer. The last to leave a question frees it, be that the task or
 * an asker. One mutex guards everything; its calls are in brackets because TSan would not see the inline paths here. */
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
    char name[sizeof((struct target *)NULL)->name];
    int family;
    LIST_ENTRY(question) link;
    size_t users;

    cede_cond answered;
    int error;
    struct addrinfo *list;
};

static cede_mutex mutex;
static LIST_HEAD(, question) unanswered;
static int unanswered_count;
static cede_cond has_room;

static void leave(struct question *question)
{
    if (--question->users) return;
    if (question->list) KEEPING_ERRNO(freeaddrinfo(question->list));
    KEEPING_ERRNO(free(question));
}

/* ---- The task ---- */

static int error_of(int status, int system_error)
{
    /* With no fd for its own configuration, glibc says that the name does not exist, and only errno tells. */
    if (system_error == EMFILE || system_error == ENFILE) return -system_error;
    if (status == EAI_MEMORY || (status == EAI_SYSTEM && system_error == ENOMEM)) return -ENOMEM;
    return status == EAI_NONAME || status == EAI_NODATA || status == EAI_ADDRFAMILY ? -CEDE_ENOHOST : -CEDE_ELOOKUP;
}

static void answer(void *arg)
{
    struct question *question = arg;
    /* Any one socket type, or each address would come once for every type. */
    struct addrinfo hints = {.ai_family = question->family, .ai_socktype = SOCK_STREAM}, *list;
    cede_blocking_begin();
    errno = 0;
    int status = getaddrinfo(question->name, NULL, &hints, &list);
    int error = status ? error_of(status, errno) : 0;
    cede_blocking_end();

    (cede_mutex_lock)(&mutex);
    question->error = error;
    question->list = error ? NULL : list;
    LIST_REMOVE(question, link);
    unanswered_count--;
    cede_cond_broadcast(&question->answered);
    cede_cond_signal(&has_room);
    leave(question);
    (cede_mutex_unlock)(&mutex);
}

/* ---- The asker; all but the last are called with the mutex ---- */

static struct question *find(const char *name, int family)
{
    for (struct question *question = LIST_FIRST(&unanswered); question; question = LIST_NEXT(question, link))
        if (question->family == family && strcmp(question->name, name) == 0) return question;
    return NULL;
}

static int start_asking(const char *name, int family, struct question **started)
{
    struct question *question;
    KEEPING_ERRNO(question = malloc(sizeof *question));
    if (!question) return -ENOMEM;
    *question = (struct question){.family = family, .users = 1};
    memcpy(question->name, name, sizeof question->name);
    int error = cede_go_with(answer, question, &(cede_opts){.name = "lookup", .stack_size = LOOKUP_STACK});
    if (error) {
        leave(question);
        return error;
    }
    LIST_INSERT_HEAD(&unanswered, question, link);
    unanswered_count++;
    *started = question;
    return 0;
}

static int join(const char *name, int family, struct question **question, int64_t deadline)
{
    int error = 0;
    while (!error && !(*question = find(name, family)) && unanswered_count == LOOKUPS_MAX)
        error = cede_cond_wait(&has_room, &mutex, deadline);
    if (!error && !*question) error = start_asking(name, family, question);
    if (!error) (*question)->users++;
    /* It may have been woken for room that it did not take. */
    if (unanswered_count < LOOKUPS_MAX) cede_cond_signal(&has_room);
    return error;
}

static int copy_addresses(const struct addrinfo *list, uint16_t port, struct addresses **copy)
{
    size_t count = 0;
    for (const struct addrinfo *entry = list; entry; entry = entry->ai_next) count++;
    struct addresses *found;
    KEEPING_ERRNO(found = calloc(1, sizeof *found + count * sizeof *found->each));
    for (; found && list; list = list->ai_next) {
        struct address *address = &found->each[found->count++];
        memcpy(&address->room, list->ai_addr, address->length = list->ai_addrlen);
        address_set_port(address, port);
        address_unmap(address);
    }
    *copy = found;
    return found ? 0 : -ENOMEM;
}

static int await_answer(struct question *question, uint16_t port, struct addresses **found, int64_t deadline)
{
    int error = cede_cond_wait(&question->answered, &mutex, deadline);
    if (!error) error = question->error;
    if (!error) error = copy_addresses(question->list, port, found);
    leave(question);
    return error;
}

int lookup(const struct target *target, int family, struct addresses **found, int64_t deadline)
{
    if (deadline_has_passed(deadline)) return -ETIMEDOUT;
    struct question *question;
    (cede_mutex_lock)(&mutex);
    int error = join(target->name, family, &question, deadline);
    if (!error) error = await_answer(question, target->port, found, deadline);
    (cede_mutex_unlock)(&mutex);
    return error;
}
