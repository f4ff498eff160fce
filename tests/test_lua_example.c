#include "tests/support.h"

TEST(scripts_answer_beside_an_endless_one, .procs = -1)
{
    struct child example = run_built("examples/lua", NULL, 20);
    assert_exited(&example, 0);
    assert_contains(example.out, "endless: started");
    assert_int_equal(count_occurrences(example.out, "clock: tick"), 3);
    assert_contains(example.out, "sum: 4500001500000");
    assert_contains(example.out, "C stack overflow");
    assert_contains(example.out, "all answered");
    assert_string_equal(example.err, "");
}

TEST(without_preemption_the_endless_script_starves_them, .procs = -1)
{
    struct child example = run_built("examples/lua", "CEDE_DEBUG=asyncpreemptoff=1", 0.5);
    assert_true(example.timed_out);
    assert_int_equal(count_occurrences(example.out, "clock: tick 3"), 0);
}
