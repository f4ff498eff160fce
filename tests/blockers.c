#include "tests/blockers.h"

#include <stdatomic.h>
#include <unistd.h>

static struct {
    cede_wg running;
    atomic_int not_yet_blocked;
    int pipe_ends[2];
    bool marked;
} blockers;

static void block_in_read(void *unused)
{
    (void)unused;
    char byte;
    if (blockers.marked) cede_blocking_begin();
    blockers.not_yet_blocked--;
    assert_int_equal(read(blockers.pipe_ends[0], &byte, 1), 0);
    if (blockers.marked) cede_blocking_end();
}

void blockers_start(int count, bool marked)
{
    assert_int_equal(pipe(blockers.pipe_ends), 0);
    blockers.not_yet_blocked = count;
    blockers.marked = marked;
    for (int i = 0; i < count; i++) assert_int_equal(cede_wg_go(&blockers.running, block_in_read, NULL), 0);
}

bool blockers_all_blocked(void)
{
    return blockers.not_yet_blocked == 0;
}

void blockers_release(void)
{
    close(blockers.pipe_ends[1]);
    join_tasks(&blockers.running);
    close(blockers.pipe_ends[0]);
}
