/* cede.hpp. */
#include <atomic>
#include <csignal>
#include <shared_mutex>
#include <vector>

#include "cede.hpp"
#include "tests/support.h"

using namespace std::chrono_literals;

static_assert(std::is_convertible_v<std::chrono::steady_clock::time_point, cede::deadline>);
static_assert(!std::is_constructible_v<cede::deadline, std::chrono::seconds>);
static_assert(!std::is_constructible_v<cede::deadline, int64_t>);
static_assert(!std::is_constructible_v<cede::deadline, std::chrono::system_clock::time_point>);
static_assert(cede::forever.get() == CEDE_FOREVER && cede::nowait.get() == CEDE_NOWAIT);
static_assert(!std::is_copy_constructible_v<cede::mutex> && !std::is_move_constructible_v<cede::shield>);

static cede::deadline patiently()
{
    return cede::after(std::chrono::nanoseconds(PATIENCE));
}

/* The message of what fn throws. */
template <class Exception, class Fn> static std::string thrown_by(Fn fn)
{
    try {
        fn();
    } catch (const Exception &exception) {
        return exception.what();
    }
    return "nothing was thrown";
}

#define assert_throws(Exception, expression, text)                                                                     \
    assert_contains(thrown_by<Exception>([&] { static_cast<void>(expression); }).c_str(), text)

static int sleep_for_ever()
{
    return cede::sleep_until(cede::forever);
}

TEST(times_are_on_the_same_clock_and_do_not_wrap_round, .procs = 1)
{
    const int64_t before = cede_now();
    const cede::deadline soon = std::chrono::steady_clock::now() + 1.5ms;
    assert_in_range(soon.get() - 1499 * CEDE_US, before, cede_now() + 2 * CEDE_US);
    assert_int_equal(cede::sleep_until(soon), 0);
    const cede::deadline later = cede::after(2ms);
    assert_int_equal(cede::sleep_for(2ms), 0);
    assert_in_range(later.get(), soon.get() + 2 * CEDE_MS, cede_now());
    assert_int_equal(cede::after(std::chrono::hours::max()).get(), CEDE_FOREVER);
    assert_int_equal(cede::sleep_for(std::chrono::hours::min()), 0);
}

TEST(a_join_gives_the_result_or_the_exception)
{
    cede::task doubled([number = std::make_unique<int>(21)] { return std::make_unique<int>(*number * 2); });
    cede::task failing([] { throw std::range_error("too far"); });
    cede_opts opts{};
    opts.name = "named";
    cede::task named([] { return std::string(cede_task_name()); }, opts);
    assert_true(named.join() == "named");
    assert_throws(std::range_error, failing.join(), "too far");

    std::vector<cede::task<std::unique_ptr<int>>> tasks;
    tasks.push_back(std::move(doubled));
    assert_int_equal(*tasks[0].join(), 42);
    assert_false(tasks[0].joinable());
    assert_throws(std::logic_error, tasks[0].join(), "has been joined");
}

TEST(run_gives_the_result_or_the_exception, .procs = 1)
{
    assert_int_not_equal(cede::run(cede_task_id), 0);
    assert_throws(std::range_error, cede::run([] { throw std::range_error("too far"); }), "too far");
}

TEST(a_task_is_canceled_and_waited_for_at_the_end_of_its_scope)
{
    int result = 0;
    const auto owned = std::make_shared<int>();
    {
        cede::task sleeper([&result, owned] { result = sleep_for_ever(); });
        assert_int_equal(sleeper.wait(cede::after(1ms)), -ETIMEDOUT);
    }
    assert_int_equal(result, -ECANCELED);
    assert_int_equal(owned.use_count(), 1);
}

TEST(a_task_is_canceled_with_its_starter)
{
    cede::semaphore started;
    cede::task outer([&] {
        cede::task inner(sleep_for_ever);
        started.release();
        assert_int_equal(inner.join(), -ECANCELED);
        return cede::task([] { return 1; }).join();
    });
    assert_int_equal(started.acquire(patiently()), 0);
    outer.cancel();
    assert_int_equal(outer.wait(patiently()), 0);
    assert_throws(std::system_error, outer.join(), "canceled");
}

TEST(a_detached_task_destroys_its_function_and_so_does_a_start_that_fails)
{
    const cede::chan<int> ended(1);
    const std::shared_ptr<void> watched(nullptr, [](void *) {});
    cede_opts opts{};
    opts.stack_size = SIZE_MAX;
    assert_throws(std::system_error, cede::go([watched] {}, opts), "cede_go");
    assert_int_equal(watched.use_count(), 1);
    cede::go([ended, watched] { ended.close(); });
    std::optional<int> nothing;
    assert_int_equal(ended.recv(nothing, patiently()), -EPIPE);
    EVENTUALLY(watched.use_count() == 1);
}

TEST(an_exception_that_leaves_a_detached_task_terminates, .procs = 1, .dies_by = SIGABRT, .prints = "unheard")
{
    cede::go([] { throw std::runtime_error("unheard"); });
    cede::sleep_until(patiently());
}

TEST(the_first_failure_cancels_a_group_and_is_its_result)
{
    cede::group throwing, returning;
    for (cede::group *group : {&throwing, &returning})
        group->go([] {
            sleep_for_ever();
            throw std::runtime_error("second");
        });
    throwing.go([] { throw std::runtime_error("first"); });
    returning.go([] { return -EDOM; });
    assert_throws(std::runtime_error, throwing.wait(), "first");
    assert_int_equal(returning.wait(), -EDOM);
    assert_int_equal(returning.go([] {}), -ECANCELED);
}

TEST(a_groups_options_take_effect)
{
    cede::group_options options;
    options.limit = 1;
    cede::group parent(options);
    assert_int_equal(parent.go(sleep_for_ever), 0);
    assert_int_equal(parent.go(sleep_for_ever, cede::after(1ms)), -ETIMEDOUT);

    options.parent = parent.get();
    cede::group child(options);
    child.go(sleep_for_ever);
    parent.cancel();
    assert_int_equal(child.wait(patiently()), -ECANCELED);

    options = {};
    options.cpu_budget = 1ms;
    cede::group thrifty(options);
    thrifty.go([] {
        while (!cede_canceled()) cede_checkpoint();
    });
    assert_int_equal(thrifty.wait(patiently()), -CEDE_EBUDGET);
    assert_true(thrifty.cpu_time() > 0ms);

    options.deadline = cede::nowait;
    assert_int_equal(cede::group(options).go([] {}), -ECANCELED);
    options.weight = CEDE_WEIGHT_MAX + 1;
    assert_throws(std::runtime_error, cede::group(options), "cede_group_new");
}

TEST(a_parallel_loop_gives_its_error_or_its_exception)
{
    std::atomic<size_t> covered{0};
    assert_int_equal(cede::parallel_for(1000, [&](size_t begin, size_t end) { covered += end - begin; }), 0);
    assert_int_equal(covered, 1000);
    assert_int_equal(cede::parallel_for(1000, [](size_t, size_t end) { return end == 1000 ? -EDOM : 0; }), -EDOM);
    auto throwing = [](size_t, size_t) { throw std::range_error("too far"); };
    assert_throws(std::range_error, cede::parallel_for(1000, throwing), "too far");
}

TEST(a_channel_carries_elements_that_can_only_move)
{
    const cede::chan<std::unique_ptr<int>> numbers;
    const cede::task sender([numbers] {
        for (int i = 1; i <= 100; i++) assert_int_equal(numbers.send(std::make_unique<int>(i)), 0);
        numbers.close();
    });
    int last = 0;
    while (auto number = numbers.recv()) assert_int_equal(**number, ++last);
    assert_int_equal(last, 100);
}

TEST(a_failed_send_keeps_its_value_and_a_channel_destroys_what_it_holds, .procs = 1)
{
    const auto counted = std::make_shared<int>();
    {
        const cede::chan<std::shared_ptr<int>> full(1);
        assert_int_equal(full.send(counted), 0);
        assert_true(full.size() == 1 && full.capacity() == 1);
        auto kept = counted;
        assert_int_equal(full.send(std::move(kept), cede::nowait), -ETIMEDOUT);
        assert_int_equal(counted.use_count(), 3);
    }
    assert_int_equal(counted.use_count(), 1);
}

TEST(select_fills_only_the_case_that_ran)
{
    struct alignas(32) wide {
        explicit wide(int value) : value(value) {}
        int value;
    };
    const cede::chan<wide> numbers(1);
    const cede::chan<std::string> words(1);
    std::optional<wide> number;
    std::optional<std::string> word;
    auto select = [&] { return cede::select(cede::nowait, numbers.into(number), words.into(word)); };
    assert_int_equal(select(), -ETIMEDOUT);
    assert_int_equal(words.send("one"), 0);
    assert_true(select() == 1 && word == "one" && !number);
    assert_int_equal(numbers.send(wide(2)), 0);
    assert_true(select() == 0 && number.value_or(wide(0)).value == 2 && !word);
    words.close();
    assert_true(select() == 1 && !word && !number);
}

TEST(timers_and_signals_are_typed_channels, .procs = 1)
{
    const auto due = std::chrono::steady_clock::now() + 1ms;
    assert_true(cede::timer(due).recv(patiently()) >= due);
    const auto ticks = cede::ticker(1ms);
    const auto first = ticks.recv(patiently());
    assert_true(first > due && ticks.recv(patiently()) > first);
    const auto signals = cede::signals({SIGUSR1, SIGUSR2});
    raise(SIGUSR2);
    assert_true(signals.recv(patiently()) == SIGUSR2);
    assert_throws(std::runtime_error, cede::signals({SIGKILL}), "cede_signal_new");
}

TEST(the_locks_fit_the_standard_guards)
{
    cede::mutex mutex;
    cede::shared_mutex shared;
    cede::condition_variable changed;
    int count = 0;
    cede::group adders;
    for (int i = 0; i < 10; i++)
        adders.go([&] {
            const std::scoped_lock both(mutex, shared);
            const int before = count;
            cede_yield();
            count = before + 1;
            changed.notify_all();
        });
    std::unique_lock lock(mutex);
    assert_int_equal(changed.wait(lock, [&] { return count == 10; }), 0);
    auto never = [] { return false; };
    assert_int_equal(changed.wait(lock, never, cede::after(1ms)), -ETIMEDOUT);
    assert_int_equal(adders.wait(), 0);
    assert_false(mutex.try_lock());
    const std::shared_lock reader(shared), other_reader(shared, std::try_to_lock);
    assert_true(other_reader.owns_lock() && !shared.try_lock());
}

TEST(a_permit_is_given_back_only_if_it_was_taken, .procs = 1)
{
    cede::semaphore places(1);
    {
        const cede::permit first(places), second(places, cede::nowait);
        assert_true(first && !second);
        assert_int_equal(second.error(), -ETIMEDOUT);
    }
    assert_int_equal(places.value(), 1);
}

TEST(sections_end_with_their_scope_when_an_exception_leaves_it)
{
    cede::semaphore hooked, called;
    cede::task task([&] {
        const cede::on_cancel hook([&] { called.release(); });
        hooked.release();
        sleep_for_ever();
        auto throw_from_sections = [&] {
            const cede::lock_thread locked;
            const cede::interruptible interruptible;
            const cede::preempt_off off;
            const cede::blocking blocking;
            const cede::shield shield;
            throw std::runtime_error(cede_canceled() ? "exposed" : "shielded");
        };
        assert_throws(std::runtime_error, throw_from_sections(), "shielded");
        assert_true(cede_canceled());
        assert_int_equal(cede_unlock_thread(), -EPERM);
        EVENTUALLY(called.value() == 1);
    });
    assert_int_equal(hooked.acquire(patiently()), 0);
    task.cancel();
    task.join();
}
