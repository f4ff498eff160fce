/* A channel's length, capacity and references. */
#include <malloc.h>

#include "tests/callers.h"

TEST_EACH_CALLER(the_length_counts_what_is_buffered, .procs = 1)
{
    assert_int_equal(cede_chan_len(NULL), 0);
    assert_int_equal(cede_chan_cap(NULL), 0);
    for (size_t elem_size = 0; elem_size <= sizeof(int); elem_size += sizeof(int)) {
        cede_chan *chan = new_chan(elem_size, 5);
        uint64_t seed = 1;
        for (size_t i = 0, held = 0; i < 300; i++) {
            if (i == 280) assert_int_equal(cede_chan_close(chan), 0);
            if (random_below(&seed, 2))
                held += cede_chan_send(chan, &(int){1}, CEDE_NOWAIT) == 0;
            else
                held -= cede_chan_recv(chan, NULL, CEDE_NOWAIT) == 0;
            assert_int_equal(cede_chan_len(chan), held);
            assert_int_equal(cede_chan_cap(chan), 5);
        }
        cede_chan_free(chan);
    }
}

static void send_and_let_go(void *chan)
{
    assert_int_equal(cede_chan_send(chan, &(int){7}, CEDE_FOREVER), 0);
    cede_chan_free(chan);
}

TEST(a_waiting_sender_is_not_counted_and_outlasts_another_reference, .procs = 1, .in_task = true,
     .env = "CEDE_SLICE=1h")
{
    cede_chan *chan = new_chan(sizeof(int), 0);
    cede_wg sender = {0};
    start_until_it_waits(&sender, send_and_let_go, cede_chan_ref(chan));
    assert_int_equal(cede_chan_len(chan), 0);
    assert_int_equal(cede_chan_cap(chan), 0);
    cede_chan_free(cede_chan_ref(chan));
    assert_int_equal(cede_chan_recv(chan, NULL, CEDE_NOWAIT), 0);
    cede_chan_free(chan);
    join_tasks(&sender);
}

/* The channel is so big that malloc maps it alone: a late use faults, and a leak shows in malloc's count. */
TEST(whichever_user_finishes_last_frees_the_channel)
{
    test_not_under(ASAN | TSAN, GLIBC_MALLOC);
    assert_int_equal(mallopt(M_MMAP_THRESHOLD, 1 << 20), 1);
    size_t mapped_before = mallinfo2().hblks;
    uint64_t seed = 1;
    FOR_EACH_CROWD(crowd)
    {
        for (int round = 0; round < 50; round++) {
            cede_chan *chan = new_chan(sizeof(int), 1 << 20);
            assert_int_equal(mallinfo2().hblks, mapped_before + 1);
            for (int i = 0; i < 3; i++) crowd_start_varied(&crowd, send_and_let_go, cede_chan_ref(chan));
            int value = 7;
            while (cede_chan_recv(chan, &value, random_deadline(&seed)) == 0) assert_int_equal(value, 7);
            cede_chan_free(chan);
            crowd_join(&crowd);
            assert_int_equal(mallinfo2().hblks, mapped_before);
        }
    }
    assert_null(cede_chan_ref(NULL));
}
