/* Task-local values: a short table for each task that has any, searched by the cede_local's address. */
#include <pthread.h>
#include <stdlib.h>

#include "core/sched/task.h"
#include "core/sync/local.h"

/* A destructor may set values again. */
enum { DESTRUCTOR_ROUNDS = 4 };

struct locals {
    size_t count, capacity;
    struct local_value {
        cede_local *local;
        void *value;
    } values[];
};

static _Thread_local struct locals *on_plain_thread;
static pthread_key_t thread_end;
static int thread_end_error;

static struct locals **own_locals(void)
{
    struct task *self = task_current();
    return self ? &self->fiber->locals : &on_plain_thread;
}

static struct local_value *find(struct locals *locals, cede_local *local)
{
    for (size_t i = 0; locals && i < locals->count; i++)
        if (locals->values[i].local == local) return &locals->values[i];
    return NULL;
}

void locals_destroy(struct locals **locals)
{
    for (int round = 0; round < DESTRUCTOR_ROUNDS; round++) {
        for (size_t i = (*locals)->count; i--;) {
            struct local_value entry = (*locals)->values[i];
            if (!entry.value || !entry.local->destroy) continue;
            (*locals)->values[i].value = NULL;
            entry.local->destroy(entry.value);
        }
    }
    free(*locals);
    *locals = NULL;
}

static void destroy_at_thread_end(void *locals)
{
    locals_destroy(locals);
}

static void create_thread_end(void)
{
    thread_end_error = pthread_key_create(&thread_end, destroy_at_thread_end);
}

static bool watch_thread_end(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    os_module_pin();
    pthread_once(&once, create_thread_end);
    return !thread_end_error && !pthread_setspecific(thread_end, &on_plain_thread);
}

static struct local_value *append(struct locals **locals)
{
    size_t count = *locals ? (*locals)->count : 0;
    if (!*locals || count == (*locals)->capacity) {
        size_t capacity = count ? 2 * count : 2;
        struct locals *grown = realloc(*locals, sizeof *grown + capacity * sizeof *grown->values);
        if (!grown) return NULL;
        grown->capacity = capacity;
        *locals = grown;
    }
    (*locals)->count = count + 1;
    return &(*locals)->values[count];
}

void *cede_local_get(cede_local *local)
{
    struct local_value *entry = find(*own_locals(), local);
    return entry ? entry->value : NULL;
}

int cede_local_set(cede_local *local, void *value)
{
    if (!local) return -EINVAL;
    struct locals **locals = own_locals();
    struct local_value *entry = find(*locals, local);
    if (!entry) KEEPING_ERRNO(entry = *locals || task_current() || watch_thread_end() ? append(locals) : NULL);
    if (!entry) return -ENOMEM;
    *entry = (struct local_value){local, value};
    return 0;
}
