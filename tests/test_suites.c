/* Cases that must be linked in another way have a runner of their own. Each case here runs some of them, and shows
 * their output if one fails. To run them alone: build/tests/components-shared test_lua. */
#include "tests/support.h"

enum { SUITE_SECONDS = 300 };

/* A runner also fails when no case matches. */
#define SUITE(name, command)                                                                                           \
    TEST(name, .procs = -1, .seconds = SUITE_SECONDS + 10)                                                             \
    {                                                                                                                  \
        struct child runner = run_built(command, NULL, SUITE_SECONDS);                                                 \
        assert_exited(&runner, 0);                                                                                     \
    }

SUITE(zlib_with_the_static_library, "tests/components-static test_zlib/")
SUITE(zlib_with_the_shared_library, "tests/components-shared test_zlib/")
SUITE(sqlite_with_the_static_library, "tests/components-static test_sqlite/")
SUITE(sqlite_with_the_shared_library, "tests/components-shared test_sqlite/")
SUITE(openssl_with_the_static_library, "tests/components-static test_openssl/")
SUITE(openssl_with_the_shared_library, "tests/components-shared test_openssl/")
SUITE(lua_with_the_static_library, "tests/components-static test_lua/")
SUITE(lua_with_the_shared_library, "tests/components-shared test_lua/")
SUITE(errno_with_link_time_optimisation, "tests/lto errno")

/* Its cases mostly wait, so they run side by side. */
TEST(real_libraries_are_canceled_ten_thousand_times, .procs = -1, .seconds = SUITE_SECONDS + 10)
{
#ifdef WITHOUT_CANCELLATION_SUITE
    test_skip("a native build without a sanitizer");
#endif
    const char *script = "\"$0\" --list | xargs -r -d '\\n' -n 1 -P 0 \"$0\"";
    const char *argv[] = {"sh", "-c", script, test_built("tests/cancellation"), NULL};
    struct child runners = child_exec(argv, (struct child_options){.seconds = SUITE_SECONDS});
    assert_exited(&runners, 0);
    assert_int_equal(count_occurrences(runners.out, "1 passed, 0 failed"), 6);
}
