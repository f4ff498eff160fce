/* cede.h serves C++, and the exceptions in flight are the task's own. */
#include <cerrno>
#include <exception>
#include <mutex>
#include <stdexcept>
#include <string>

#include "tests/storm.h"

TEST(a_lambda_runs_as_a_task)
{
    std::string text;
    cede_opts opts{};
    opts.name = "lambda";
    cede_wg running{};
    auto append = [](void *arg) { *static_cast<std::string *>(arg) += "ran"; };
    errno = EDOM;
    assert_int_equal(cede_wg_go_with(&running, append, &text, &opts), 0);
    join_tasks(&running);
    assert_int_equal(errno, EDOM);
    assert_string_equal(text.c_str(), "ran");
}

/* Calls `meanwhile` from its destructor, while an exception unwinds the stack. */
struct unwinding {
    storm_round *meanwhile;
    uint64_t *random;

    ~unwinding()
    {
        meanwhile(random);
        assert_int_equal(std::uncaught_exceptions(), 1);
    }
};

/* Calls `meanwhile` with no exception, with one that unwinds, and with one that is caught and then thrown again. */
template <storm_round *meanwhile> static void throw_and_catch(uint64_t *random)
{
    meanwhile(random);
    assert_int_equal(std::uncaught_exceptions(), 0);
    assert_false(static_cast<bool>(std::current_exception()));

    const std::string message = std::to_string(random_next(random));
    std::string caught;
    try {
        try {
            const unwinding guard{meanwhile, random};
            throw std::runtime_error(message);
        } catch (...) {
            meanwhile(random);
            throw;
        }
    } catch (const std::runtime_error &error) {
        caught = error.what();
    }
    assert_string_equal(caught.c_str(), message.c_str());
}

TEST(exceptions_survive_preemption, .also_movable = true, .env = SHORT_SLICE)
{
    storm_until(throw_and_catch<hold_cpu_state>, often_preempted);
}

TEST(exceptions_in_flight_travel_across_waits, .env = SHORT_SLICE)
{
    storm_until(throw_and_catch<wait_somehow>, often_moved);
}

static void throw_from_once_then_wait(uint64_t *random)
{
    std::once_flag flag;
    try {
        std::call_once(flag, [] { throw std::runtime_error("not yet"); });
    } catch (const std::runtime_error &) {
        wait_somehow(random);
    }
}

TEST(a_throw_out_of_call_once_leaves_the_task_free_to_move, .env = SHORT_SLICE)
{
    test_not_under(TSAN, "a pthread_once that an exception may leave");
    storm_until(throw_from_once_then_wait, often_moved);
}
