/* A file that opts out of the header's errno. */
#define CEDE_KEEP_ERRNO

#include "tests/storm.h"

#define TEXT_OF(tokens) #tokens
#define EXPANSION_OF(macro) TEXT_OF(macro)

TEST(the_header_leaves_errno_alone, .procs = 1, .in_task = true)
{
    assert_contains(EXPANSION_OF(errno), "__errno_location");
    assert_ptr_equal(&errno, cede_errno_location());
}

/* The value still travels; only its address must be asked for anew. */
static void read_errno_through_the_call(uint64_t *random)
{
    int value = 1 + (int)random_below(random, 1000);
    *cede_errno_location() = value;
    wait_somehow(random);
    assert_int_equal(*cede_errno_location(), value);
}

TEST(the_call_finds_errno_after_a_wait, .procs = 2, .env = SHORT_SLICE)
{
    storm_until(read_errno_through_the_call, often_moved);
}
