/* Tasks that wait inside `catch`, and while they unwind, must each keep their own exception. */
#include <cede.h>
#include <exception>

#include "tests/embedding/embedding.h"

namespace
{

struct marked {
    void *mark;
};

struct waits_while_unwinding {
    ~waits_while_unwinding()
    {
        cede_yield();
        CHECK(std::uncaught_exceptions() == 1);
    }
};

void rethrow_after_waits(void *own)
{
    for (int round = 0; round < 20; round++) {
        try {
            try {
                const waits_while_unwinding guard;
                throw marked{own};
            } catch (...) {
                cede_sleep(100 * CEDE_US);
                try {
                    throw 1;
                } catch (int) {
                    cede_yield();
                }
                cede_yield();
                throw;
            }
        } catch (const marked &caught) {
            CHECK(caught.mark == own);
        }
        cede_yield();
        CHECK(!std::current_exception());
    }
}

/* The loader holds its lock meanwhile. */
__attribute__((constructor)) void catch_while_loading()
{
    run_checks();
}

} // namespace

void run_checks(void)
{
    char marks[16];
    cede_wg running{};
    for (char &mark : marks) CHECK(cede_wg_go(&running, rethrow_after_waits, &mark) == 0);
    CHECK(cede_wg_wait(&running, CEDE_FOREVER) == 0);
}
