/* One P is no substitute for a lock. A task can be preempted between reading a counter and writing it back, and then
 * it overwrites all that the others added meanwhile. */
#include <cede.h>
#include <stdio.h>
#include <stdlib.h>

enum { TASKS = 4, UPDATES = 20000 };

static volatile long counter;
static cede_mutex lock;

static void update(void)
{
    long seen = counter;
    for (volatile int work = 0; work < 4000; work++) continue; /* stands for working out the new value */
    counter = seen + 1;
}

static void without_lock(void *unused)
{
    (void)unused;
    for (int i = 0; i < UPDATES; i++) update();
}

static void with_lock(void *unused)
{
    (void)unused;
    for (int i = 0; i < UPDATES; i++) {
        cede_mutex_lock(&lock);
        update();
        cede_mutex_unlock(&lock);
    }
}

static void count(const char *label, cede_fn *task)
{
    counter = 0;
    cede_wg all = {0};
    for (int i = 0; i < TASKS; i++)
        if (cede_wg_go(&all, task, NULL) < 0) abort();
    cede_wg_wait(&all, CEDE_FOREVER);
    printf("%s: lost %ld of %d updates\n", label, TASKS * UPDATES - counter, TASKS * UPDATES);
}

int main(void)
{
    cede_maxprocs(1);
    count("no lock", without_lock);
    count("cede_mutex", with_lock);
    return 0;
}
