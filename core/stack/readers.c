#include "core/stack/readers.h"

enum { NOBODY, READER, TRIMMER };

static atomic_int owner;

static bool change_owner(int from, int to)
{
    return atomic_compare_exchange_strong(&owner, &from, to);
}

void stacks_begin_reading(int64_t give_up_at)
{
    while (!change_owner(NOBODY, READER) && os_now() < give_up_at) thread_pause(100 * CEDE_US);
    atomic_store(&owner, READER);
}

void stacks_end_reading(void)
{
    atomic_store(&owner, NOBODY);
}

bool stacks_try_exclude_readers(void)
{
    return change_owner(NOBODY, TRIMMER);
}

void stacks_admit_readers(void)
{
    change_owner(TRIMMER, NOBODY);
}
