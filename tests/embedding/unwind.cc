/* Exceptions and pthread_exit must run destructors, whichever unwinders cede brings into the process. */
#include <cede.h>
#include <pthread.h>
#include <stdexcept>

#include "tests/embedding/embedding.h"

namespace
{

int destroyed;

struct counted {
    ~counted()
    {
        destroyed++;
    }
};

void throw_and_catch(void *)
{
    try {
        counted local;
        throw std::runtime_error("thrown");
    } catch (const std::runtime_error &) {
        cede_yield();
    }
}

void *exit_thread(void *)
{
    counted local;
    pthread_exit(nullptr);
}

} // namespace

void run_checks(void)
{
    CHECK(cede_run(exercise_cede, nullptr) == 0);
    throw_and_catch(nullptr);
    CHECK(destroyed == 1);
    CHECK(cede_run(throw_and_catch, nullptr) == 0 && destroyed == 2);
    pthread_t thread;
    CHECK(pthread_create(&thread, nullptr, exit_thread, nullptr) == 0);
    CHECK(pthread_join(thread, nullptr) == 0 && destroyed == 3);
}
