/* cede for C++17: types and scopes around the calls of cede.h, whose rules all apply.
 *
 *  - A call that waits returns what its C call does: 0 or a negative errno value, such as -ETIMEDOUT or -ECANCELED.
 *  - A constructor or a start that fails throws. So does a join, if the task threw.
 *  - get() gives the C object, for the calls that have no wrapper here. */
#ifndef CEDE_HPP
#define CEDE_HPP

#include <chrono>
#include <climits>
#include <exception>
#include <functional>
#include <initializer_list>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <system_error>
#include <type_traits>
#include <utility>

#include "cede.h"

namespace cede
{

/* ---- Time ---- */

/* steady_clock is CLOCK_MONOTONIC, as cede's clock is. */
using time_point = std::chrono::time_point<std::chrono::steady_clock, std::chrono::nanoseconds>;

namespace detail
{

/* Rounds up, and stays within 0 and CEDE_FOREVER, so that hours::max() does not wrap round. */
template <class Rep, class Period> constexpr int64_t to_ns(std::chrono::duration<Rep, Period> length)
{
    const std::chrono::duration<long double, std::nano> exact = length;
    if (!(exact.count() > 0)) return 0;
    if (exact.count() >= static_cast<long double>(CEDE_FOREVER)) return CEDE_FOREVER;
    return std::chrono::ceil<std::chrono::nanoseconds>(exact).count();
}

} // namespace detail

/* A time on steady_clock. A duration, a number or a time on another clock does not convert to one. */
class deadline
{
  public:
    template <class Duration>
    constexpr deadline(std::chrono::time_point<std::chrono::steady_clock, Duration> time)
        : ns_(detail::to_ns(time.time_since_epoch()))
    {
    }

    constexpr int64_t get() const
    {
        return ns_;
    }

  private:
    int64_t ns_;
};

inline constexpr deadline forever = time_point::max();
inline constexpr deadline nowait = time_point();

/* The deadline that lies this far from now. */
template <class Rep, class Period> deadline after(std::chrono::duration<Rep, Period> length)
{
    return time_point(std::chrono::nanoseconds(cede_after(detail::to_ns(length))));
}

template <class Rep, class Period> int sleep_for(std::chrono::duration<Rep, Period> length)
{
    return cede_sleep(detail::to_ns(length));
}

inline int sleep_until(deadline until)
{
    return cede_sleep_until(until.get());
}

/* ---- Crossing C frames ---- */

namespace detail
{

struct immovable {
    immovable() = default;
    immovable(const immovable &) = delete;
    immovable &operator=(const immovable &) = delete;
};

inline void check(int result, const char *call)
{
    if (result < 0) throw std::system_error(-result, std::generic_category(), call);
}

template <class T> T *check(T *made, const char *call)
{
    if (!made) throw std::runtime_error(std::string(call) + ": a bad argument, or too few resources");
    return made;
}

/* Carries the first exception of some tasks, as an error that cancels the others, to whoever waits for them. */
class first_exception
{
  public:
    template <class Fn, class... Args> int call(Fn &fn, Args... args) noexcept
    {
        using result = std::invoke_result_t<Fn &, Args...>;
        static_assert(std::is_void_v<result> || std::is_same_v<result, int>,
                      "the function must return nothing, or an int that is 0 or an error");
        try {
            if constexpr (std::is_void_v<result>)
                return std::invoke(fn, args...), 0;
            else
                return std::invoke(fn, args...);
        } catch (...) {
            cede_once_do(&once_, keep_current, &exception_);
            return thrown;
        }
    }

    int rethrow_or(int result) const
    {
        if (result == thrown && exception_) std::rethrow_exception(exception_);
        return result;
    }

  private:
    static constexpr int thrown = INT_MIN;

    static void keep_current(void *kept)
    {
        *static_cast<std::exception_ptr *>(kept) = std::current_exception();
    }

    cede_once once_{};
    std::exception_ptr exception_;
};

/* Has `start` start a task with a C function and its argument. The task owns a copy of fn, and destroys it. */
template <class Fn, class Start> int start_owning(Fn &&fn, Start start)
{
    using closure = std::decay_t<Fn>;
    auto owned = std::make_unique<closure>(std::forward<Fn>(fn));
    // NOLINTNEXTLINE(bugprone-exception-escape): std::terminate is the purpose
    auto enter = [](void *arg) noexcept { return (*std::unique_ptr<closure>(static_cast<closure *>(arg)))(); };
    const int error = start(+enter, owned.get());
    if (!error) static_cast<void>(owned.release());
    return error;
}

template <class Fn> using result_of = std::decay_t<std::invoke_result_t<std::decay_t<Fn> &>>;

/* Where a task leaves its result. */
template <class T> struct slot {
    template <class Fn> void fill(Fn &fn)
    {
        value.emplace(std::invoke(fn));
    }
    T take()
    {
        return std::move(*value);
    } // NOLINT(bugprone-unchecked-optional-access): the task did not throw

    std::optional<T> value;
};

template <> struct slot<void> {
    template <class Fn> void fill(Fn &fn)
    {
        std::invoke(fn);
    }
    void take() {}
};

} // namespace detail

/* ---- Groups ---- */

/* As cede_group_opts. */
struct group_options {
    size_t limit = 0;
    cede::deadline deadline = forever;
    uint32_t weight = 0;
    double cpu_limit = 0;
    std::chrono::nanoseconds cpu_budget{};
    cede_group *parent = nullptr;
    const char *name = nullptr;
};

/* The destructor cancels the tasks and waits for them. So declare a group after whatever its tasks use. */
class group : detail::immovable
{
  public:
    explicit group(const group_options &options = {})
    {
        cede_group_opts opts{};
        opts.limit = options.limit;
        if (options.deadline.get() != CEDE_FOREVER)
            opts.deadline = options.deadline.get() == CEDE_NOWAIT ? cede_now() : options.deadline.get();
        opts.weight = options.weight;
        opts.cpu_limit = options.cpu_limit;
        opts.cpu_budget = options.cpu_budget.count();
        opts.parent = options.parent;
        opts.name = options.name;
        group_ = detail::check(cede_group_new(&opts), "cede_group_new");
    }

    ~group()
    {
        cede_group_free(group_);
    }

    /* Starts fn(), which returns nothing, or an int that is 0 or an error. An error or an exception cancels the group.
     * Returns 0; or, without starting it, -ECANCELED, or -ETIMEDOUT if the group stays full. Other errors throw. */
    template <class Fn> int go(Fn &&fn, deadline until = forever, const cede_opts &opts = {})
    {
        const int error =
            detail::start_owning([this, fn = std::forward<Fn>(fn)]() mutable { return exception_.call(fn); },
                                 [&](cede_group_fn *enter, void *arg) {
                                     return cede_group_go_with(group_, enter, arg, &opts, until.get());
                                 });
        if (error != -ECANCELED && error != -ETIMEDOUT) detail::check(error, "cede_group_go");
        return error;
    }

    /* As cede_group_wait. If the first task to fail threw an exception, this throws it. */
    [[nodiscard]] int wait(deadline until = forever)
    {
        return exception_.rethrow_or(cede_group_wait(group_, until.get()));
    }

    void cancel()
    {
        cede_group_cancel(group_);
    }
    std::chrono::nanoseconds cpu_time() const
    {
        return std::chrono::nanoseconds(cede_group_cpu_time(group_));
    }
    cede_group *get() const
    {
        return group_;
    }

  private:
    cede_group *group_;
    detail::first_exception exception_;
};

/* ---- Tasks ---- */

/* Starts fn() as a task that nobody waits for. An exception that leaves it calls std::terminate. */
template <class Fn> void go(Fn &&fn, const cede_opts &opts = {})
{
    detail::check(detail::start_owning([fn = std::forward<Fn>(fn)]() mutable { std::invoke(fn); },
                                       [&](cede_fn *enter, void *arg) { return cede_go_with(enter, arg, &opts); }),
                  "cede_go");
}

/* Runs fn() as cede_run does. Returns its result, or throws its exception. */
template <class Fn> detail::result_of<Fn> run(Fn &&fn)
{
    detail::slot<detail::result_of<Fn>> slot;
    detail::first_exception exception;
    auto fill = [&] { slot.fill(fn); };
    int result = 0;
    detail::check(detail::start_owning([&] { result = exception.call(fill); }, cede_run), "cede_run");
    exception.rethrow_or(result);
    return slot.take();
}

/* A task with a result:  cede::task sum([] { return 1 + 2; });
 * It is a group of one, so it is cancelled with its starter, and the destructor cancels it and waits for it. */
template <class T> class [[nodiscard]] task
{
  public:
    template <class Fn, class = std::enable_if_t<std::is_invocable_v<std::decay_t<Fn> &>>>
    explicit task(Fn &&fn, const cede_opts &opts = {}) : state_(std::make_unique<state>())
    {
        state_->refusal = state_->alone.go(
            [&slot = state_->slot, fn = std::forward<Fn>(fn)]() mutable { slot.fill(fn); }, forever, opts);
    }

    /* Waits for the task, once. Returns its result, or throws its exception. If the starter had been cancelled, the
     * task never ran, and this throws a std::system_error with ECANCELED. */
    T join()
    {
        static_cast<void>(get());
        const std::unique_ptr<state> ended = std::move(state_);
        detail::check(ended->refusal ? ended->refusal : ended->alone.wait(), "cede::task::join");
        return ended->slot.take();
    }

    /* Waits for the task, and leaves its result to join. Returns 0 or -ETIMEDOUT. */
    [[nodiscard]] int wait(deadline until)
    {
        return cede_group_wait(get(), until.get()) == -ETIMEDOUT ? -ETIMEDOUT : 0;
    }

    void cancel()
    {
        cede_group_cancel(get());
    }

    /* False once it has been joined or moved from. The other calls then throw. */
    bool joinable() const
    {
        return state_ != nullptr;
    }

    cede_group *get() const
    {
        if (!state_) throw std::logic_error("cede::task: it has been joined or moved from");
        return state_->alone.get();
    }

  private:
    struct state {
        detail::slot<T> slot;
        int refusal = 0;
        group alone; /* last, so that it ends first */
    };

    std::unique_ptr<state> state_;
};

template <class Fn> task(Fn &&) -> task<detail::result_of<Fn>>;
template <class Fn> task(Fn &&, const cede_opts &) -> task<detail::result_of<Fn>>;

/* As cede_for, with an fn(begin, end) that returns nothing or an int. If the first to fail threw, this throws that. */
template <class Fn> [[nodiscard]] int parallel_for(size_t n, Fn &&fn)
{
    detail::first_exception exception;
    auto call = [&](size_t begin, size_t end) { return exception.call(fn, begin, end); };
    auto enter = [](size_t begin, size_t end, void *arg) { return (*static_cast<decltype(call) *>(arg))(begin, end); };
    return exception.rethrow_or(cede_for(n, enter, &call));
}

/* ---- Channels ---- */

/* Copies of a chan are the same channel. The last one frees it, and destroys the elements that it still holds.
 * An element that is not trivially copyable travels as a pointer to the heap. */
template <class T> class chan
{
    static constexpr bool is_boxed = !std::is_trivially_copyable_v<T>;
    using element = std::conditional_t<is_boxed, T *, T>;

  public:
    /* A receive, as a case of select. */
    class receiver
    {
      public:
        cede_case as_case()
        {
            return {chan_, CEDE_RECV, bytes_, 0, {}};
        }

        /* The C call's result, which it gives back. */
        int deliver(int result)
        {
            if (result) return result;
            element &received = *std::launder(reinterpret_cast<element *>(bytes_));
            if constexpr (is_boxed)
                out_.emplace(std::move(*std::unique_ptr<T>(received)));
            else
                out_.emplace(std::move(received));
            return 0;
        }

      private:
        friend chan;
        receiver(cede_chan *from, std::optional<T> &out) : chan_(from), out_(out)
        {
            out.reset();
        }

        cede_chan *chan_;
        std::optional<T> &out_;
        alignas(element) unsigned char bytes_[sizeof(element)]{};
    };

    explicit chan(size_t capacity = 0) : chan(cede_chan_new(sizeof(element), capacity), "cede_chan_new") {}

    /* Takes over a channel from a C call, whose name goes into the exception if the channel is null. */
    chan(cede_chan *made, const char *call) : chan_(detail::check(made, call), destroy) {}

    /* On failure the value is moved back, if T can be assigned to. */
    [[nodiscard]] int send(T &&value, deadline until = forever) const
    {
        if constexpr (is_boxed) {
            auto box = std::make_unique<T>(std::move(value));
            T *const pointer = box.get();
            const int error = cede_chan_send(get(), &pointer, until.get());
            if (!error)
                static_cast<void>(box.release());
            else if constexpr (std::is_move_assignable_v<T>)
                value = std::move(*box);
            return error;
        } else {
            return cede_chan_send(get(), std::addressof(value), until.get());
        }
    }

    [[nodiscard]] int send(const T &value, deadline until = forever) const
    {
        return send(T(value), until);
    }

    /* Fills `out`; or empties it, and returns why. */
    [[nodiscard]] int recv(std::optional<T> &out, deadline until = forever) const
    {
        receiver one = into(out);
        return one.deliver(cede_chan_recv(get(), one.bytes_, until.get()));
    }

    /* For a caller that need not know why there is none:  while (auto job = jobs.recv()) ... */
    [[nodiscard]] std::optional<T> recv(deadline until = forever) const
    {
        std::optional<T> out;
        static_cast<void>(recv(out, until));
        return out;
    }

    receiver into(std::optional<T> &out) const
    {
        return {get(), out};
    }

    int close() const
    {
        return cede_chan_close(get());
    }
    size_t size() const
    {
        return cede_chan_len(get());
    }
    size_t capacity() const
    {
        return cede_chan_cap(get());
    }
    cede_chan *get() const
    {
        return chan_.get();
    }

  private:
    static void destroy(cede_chan *last)
    {
        if constexpr (is_boxed)
            for (T *box = nullptr; cede_chan_recv(last, &box, CEDE_NOWAIT) == 0;) delete box;
        cede_chan_free(last);
    }

    std::shared_ptr<cede_chan> chan_;
};

/* Receives from one of several channels:  cede::select(cede::forever, numbers.into(number), words.into(word))
 * Returns as cede_select does. The chosen case's optional is empty if its channel is closed. */
template <class... Receivers> [[nodiscard]] int select(deadline until, Receivers &&...receivers)
{
    cede_case cases[] = {receivers.as_case()...};
    const int chosen = cede_select(cases, sizeof...(receivers), until.get());
    int index = 0;
    ((index++ == chosen ? receivers.deliver(cases[chosen].result) : 0), ...);
    return chosen;
}

inline chan<time_point> timer(deadline until)
{
    return {cede_timer_new(until.get()), "cede_timer_new"};
}

template <class Rep, class Period> chan<time_point> ticker(std::chrono::duration<Rep, Period> period)
{
    return {cede_ticker_new(detail::to_ns(period)), "cede_ticker_new"};
}

inline chan<int> signals(std::initializer_list<int> numbers)
{
    return {cede_signal_new(numbers.begin(), numbers.size()), "cede_signal_new"};
}

/* ---- Locks ---- */

/* For std::lock_guard, std::unique_lock and std::scoped_lock. */
class mutex : detail::immovable
{
  public:
    void lock()
    {
        cede_mutex_lock(&mutex_);
    }
    bool try_lock()
    {
        return cede_mutex_trylock(&mutex_) == 0;
    }
    void unlock()
    {
        cede_mutex_unlock(&mutex_);
    }
    cede_mutex *get()
    {
        return &mutex_;
    }

  private:
    cede_mutex mutex_{};
};

/* For those, and for std::shared_lock. */
class shared_mutex : detail::immovable
{
  public:
    void lock()
    {
        cede_rwlock_wrlock(&lock_);
    }
    bool try_lock()
    {
        return cede_rwlock_trywrlock(&lock_) == 0;
    }
    void unlock()
    {
        cede_rwlock_unlock(&lock_);
    }
    void lock_shared()
    {
        cede_rwlock_rdlock(&lock_);
    }
    bool try_lock_shared()
    {
        return cede_rwlock_tryrdlock(&lock_) == 0;
    }
    void unlock_shared()
    {
        cede_rwlock_unlock(&lock_);
    }
    cede_rwlock *get()
    {
        return &lock_;
    }

  private:
    cede_rwlock lock_{};
};

class condition_variable : detail::immovable
{
  public:
    [[nodiscard]] int wait(std::unique_lock<mutex> &lock, deadline until = forever)
    {
        return cede_cond_wait(&cond_, lock.owns_lock() ? lock.mutex()->get() : nullptr, until.get());
    }

    /* Returns 0 once is_ready() holds, or else the error of a wait. */
    template <class Predicate, class = std::enable_if_t<std::is_invocable_v<Predicate &>>>
    [[nodiscard]] int wait(std::unique_lock<mutex> &lock, Predicate is_ready, deadline until = forever)
    {
        for (int error = 0; !is_ready(); error = wait(lock, until))
            if (error) return error;
        return 0;
    }

    void notify_one()
    {
        cede_cond_signal(&cond_);
    }
    void notify_all()
    {
        cede_cond_broadcast(&cond_);
    }
    cede_cond *get()
    {
        return &cond_;
    }

  private:
    cede_cond cond_{};
};

class semaphore : detail::immovable
{
  public:
    constexpr explicit semaphore(unsigned permits = 0) : sem_{permits, 0} {}

    [[nodiscard]] int acquire(deadline until = forever)
    {
        return cede_sem_acquire(&sem_, until.get());
    }
    void release(unsigned permits = 1)
    {
        cede_sem_release(&sem_, permits);
    }
    uint64_t value() const
    {
        return cede_sem_value(&sem_);
    }
    cede_sem *get()
    {
        return &sem_;
    }

  private:
    cede_sem sem_;
};

/* Holds a permit until its scope ends, unless error() says why it got none. */
class permit : detail::immovable
{
  public:
    explicit permit(semaphore &from, deadline until = forever) : from_(from), error_(from.acquire(until)) {}

    ~permit()
    {
        if (!error_) from_.release();
    }

    int error() const
    {
        return error_;
    }
    explicit operator bool() const
    {
        return !error_;
    }

  private:
    semaphore &from_;
    int error_;
};

/* ---- Sections that end with their scope:  cede::shield shield; ---- */

namespace detail
{

template <auto begin, auto end> struct section : immovable {
    section()
    {
        begin();
    }
    ~section()
    {
        end();
    }
};

} // namespace detail

using shield = detail::section<cede_shield_begin, cede_shield_end>;
using interruptible = detail::section<cede_interruptible_begin, cede_interruptible_end>;
using preempt_off = detail::section<cede_preempt_off, cede_preempt_on>;
using blocking = detail::section<cede_blocking_begin, cede_blocking_end>;
using lock_thread = detail::section<cede_lock_thread, cede_unlock_thread>;

/* Has fn() called as cede_on_cancel does, until the scope ends. A task has one at a time, so these do not nest. */
template <class Fn> class on_cancel : detail::immovable
{
  public:
    explicit on_cancel(Fn fn) : fn_(std::move(fn))
    {
        cede_on_cancel([](void *arg) noexcept { std::invoke(*static_cast<Fn *>(arg)); }, std::addressof(fn_));
    }

    ~on_cancel()
    {
        cede_on_cancel(nullptr, nullptr);
    }

  private:
    Fn fn_;
};

} // namespace cede

#endif
