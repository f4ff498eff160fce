/* A lock, a wait group or a channel may be freed as soon as the last wait on it returns, even while the call that
 * ended the wait is still returning. One side waits and frees at once; the other ends the wait. */
#include <malloc.h>
#include <stdatomic.h>
#include <string.h>

#include "tests/support.h"

enum { ROUNDS = 1500, POISON = 0xa5 };

union object {
    cede_wg wg;
    cede_mutex mutex;
    cede_chan *chan;
};

struct duel {
    void (*prepare)(union object *);
    void (*wait_and_free)(union object *);
    void (*end_wait)(union object *);
};

static union object objects[ROUNDS];
static atomic_int prepared;
static uint64_t waiter_seed = 1;

static void dawdle(uint64_t *seed)
{
    for (volatile uint64_t steps = random_below(seed, 1 << random_below(seed, 13)); steps > 0; steps--) continue;
}

/* It polls, so that with two CPUs both sides are in the object at once. */
static void end_every_wait(void *arg)
{
    const struct duel *duel = arg;
    uint64_t seed = 2;
    for (int i = 0; i < ROUNDS; i++) {
        for (int polls = 0; prepared <= i; polls++)
            if (polls > 1000) cede_sleep(CEDE_US);
        dawdle(&seed);
        duel->end_wait(&objects[i]);
    }
}

static void wait_on_every_object(void *arg)
{
    const struct duel *duel = arg;
    for (int i = 0; i < ROUNDS; i++) {
        duel->prepare(&objects[i]);
        prepared++;
        dawdle(&waiter_seed);
        duel->wait_and_free(&objects[i]);
        memset(&objects[i], POISON, sizeof *objects);
    }
}

static void run_duel(struct duel duel)
{
    static unsigned char untouched[sizeof objects];
    memset(untouched, POISON, sizeof untouched);
    FOR_EACH_CROWD(crowd)
    {
        /* Two runs give each side of a mixed crowd its turn as the task. */
        for (int swapped = 0; swapped <= (crowd.kind == CROWD_MIXED); swapped++) {
            memset(objects, 0, sizeof objects);
            prepared = 0;
            crowd_start(&crowd, swapped ? end_every_wait : wait_on_every_object, &duel);
            crowd_start(&crowd, swapped ? wait_on_every_object : end_every_wait, &duel);
            crowd_join(&crowd);
            assert_memory_equal(objects, untouched, sizeof objects);
        }
    }
}

static void add_one(union object *object)
{
    cede_wg_add(&object->wg, 1);
}

static void wait_for_zero(union object *object)
{
    while (cede_wg_wait(&object->wg, random_deadline(&waiter_seed)) != 0) continue;
}

static void finish_one(union object *object)
{
    cede_wg_done(&object->wg);
}

TEST(a_wait_group_may_be_freed_at_once, .procs = 2)
{
    run_duel((struct duel){add_one, wait_for_zero, finish_one});
}

static void lock(union object *object)
{
    cede_mutex_lock(&object->mutex);
}

static void unlock(union object *object)
{
    cede_mutex_unlock(&object->mutex);
}

static void lock_and_unlock(union object *object)
{
    lock(object);
    unlock(object);
}

TEST(a_mutex_may_be_freed_at_once, .procs = 2)
{
    run_duel((struct duel){lock, lock_and_unlock, unlock});
}

/* The larger one is past malloc's per-thread cache, so M_PERTURB spoils it when it is freed. */
static void make_chan(union object *object)
{
    object->chan = cede_chan_new(sizeof(int), random_below(&waiter_seed, 2) * 1024);
    assert_non_null(object->chan);
}

static void receive_and_free(union object *object)
{
    int result;
    while ((result = cede_chan_recv(object->chan, NULL, random_deadline(&waiter_seed))) == -ETIMEDOUT) continue;
    assert_int_equal(result, (object - objects) % 2 ? 0 : -EPIPE);
    cede_chan_free(object->chan);
}

static void send_or_close(union object *object)
{
    cede_chan *chan = object->chan;
    assert_int_equal((object - objects) % 2 ? cede_chan_send(chan, &(int){1}, CEDE_FOREVER) : cede_chan_close(chan), 0);
}

TEST(a_channel_may_be_freed_at_once, .procs = 2)
{
    mallopt(M_PERTURB, POISON);
    run_duel((struct duel){make_chan, receive_and_free, send_or_close});
}
