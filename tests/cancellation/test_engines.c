/* Libraries that compute for ever. SQLite holds a lock, and is asked to return; Lua and PCRE2 are abandoned. */
#define PCRE2_CODE_UNIT_WIDTH 8

#include <lua5.4/lauxlib.h>
#include <lua5.4/lualib.h>
#include <pcre2.h>
#include <sqlite3.h>
#include <stdlib.h>

#include "tests/cancellation/trial.h"

/* Loops side by side would only keep the CPU from the thread that cancels them. */
enum { WIDTH = 1 };

/* An interruptible section gets its signal at once. Any other loop gets it on a kernel tick, and ten thousand of those
 * take 40 s, so only one call in 101 goes that way. */
static int call_stoppably(cede_group_fn *fn, void *arg)
{
    static atomic_uint calls;
    if (calls++ % 101 == 0) return cede_stoppable(fn, arg);
    cede_interruptible_begin();
    int result = cede_stoppable(fn, arg);
    cede_interruptible_end();
    return result;
}

/* ---- SQLite ---- */

static void arrive_from_sql(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count, (void)values;
    trial_arrive();
    sqlite3_result_int(context, 1);
}

static void interrupt_query(void *db)
{
    sqlite3_interrupt(db);
}

static int count_for_ever(void *unused)
{
    (void)unused;
    const char *query = "WITH RECURSIVE n(i) AS (SELECT arrive() UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n";
    sqlite3 *db;
    assert_int_equal(sqlite3_open(":memory:", &db), SQLITE_OK);
    assert_int_equal(sqlite3_create_function(db, "arrive", 0, SQLITE_UTF8, NULL, arrive_from_sql, NULL, NULL),
                     SQLITE_OK);
    cede_on_cancel(interrupt_query, db);
    int result = sqlite3_exec(db, query, NULL, NULL, NULL);
    cede_on_cancel(NULL, NULL);
    assert_int_equal(result, SQLITE_INTERRUPT);
    assert_int_equal(sqlite3_close(db), SQLITE_OK);
    return -ECANCELED;
}

TEST(sqlite_is_interrupted_by_the_hook, TRIAL)
{
    trial_run((struct trial){.call = count_for_ever, .width = WIDTH});
}

/* ---- Lua ---- */

struct arena {
    size_t used;
    _Alignas(16) char bytes[64 << 10];
};

static void *allocate(void *arg, void *old, size_t old_size, size_t size)
{
    struct arena *arena = arg;
    if (size == 0) return NULL;
    if (old && size <= old_size) return old;
    if (size > sizeof arena->bytes - arena->used) return NULL;
    void *block = arena->bytes + arena->used;
    arena->used += (size + 15) & ~(size_t)15;
    return old ? memcpy(block, old, old_size) : block;
}

static int arrive_from_lua(lua_State *lua)
{
    (void)lua;
    trial_arrive();
    return 0;
}

/* A stop inside this call would leave the stream locked. */
static int log_from_lua(lua_State *lua)
{
    (void)fprintf(trial_stream, "%s\n", lua_tostring(lua, 1));
    return 0;
}

static int run_an_endless_script(void *arena)
{
    static const char *const scripts[] = {
        "arrive() while true do end",
        "arrive() string.find(('a'):rep(200), ('a-'):rep(12)..'b')",
        "local function grow(t) while true do t = {t} end end arrive() while true do pcall(grow) end",
        "arrive() while true do log('a line') for _ = 1, 20 do end end",
    };
    static atomic_uint runs;
    lua_State *lua = lua_newstate(allocate, arena);
    luaL_requiref(lua, "_G", luaopen_base, true);
    luaL_requiref(lua, "string", luaopen_string, true);
    lua_register(lua, "arrive", arrive_from_lua);
    lua_register(lua, "log", log_from_lua);
    (void)luaL_dostring(lua, scripts[runs++ % COUNT_OF(scripts)]);
    fail_msg("the script ended: %s", lua_tostring(lua, -1));
    return 0;
}

static int run_in_an_arena(void *unused)
{
    (void)unused;
    struct arena *arena = calloc(1, sizeof *arena);
    assert_non_null(arena);
    int result = call_stoppably(run_an_endless_script, arena);
    free(arena);
    return result;
}

TEST(lua_is_stopped_in_its_interpreter_and_in_its_libraries, TRIAL)
{
    trial_run((struct trial){.call = run_in_an_arena, .width = WIDTH});
}

/* ---- PCRE2 ---- */

static pcre2_code *pattern;
static pcre2_match_context *match_context;

static int arrive_from_pattern(pcre2_callout_block *block, void *unused)
{
    (void)block, (void)unused;
    trial_arrive();
    return 0;
}

/* After the callout, this runs only generated code, which has no unwind information. */
static int backtrack(void *match)
{
    static const char subject[] = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!";
    return pcre2_jit_match(pattern, (PCRE2_SPTR)subject, strlen(subject), 0, 0, match, match_context);
}

static int match_stoppably(void *unused)
{
    (void)unused;
    pcre2_match_data *match = pcre2_match_data_create_from_pattern(pattern, NULL);
    assert_non_null(match);
    int result = call_stoppably(backtrack, match);
    pcre2_match_data_free(match);
    return result;
}

TEST(pcre2_is_stopped_in_generated_code, TRIAL)
{
    int error;
    PCRE2_SIZE offset;
    pattern = pcre2_compile((PCRE2_SPTR) "^(?C1)(a+)+$", PCRE2_ZERO_TERMINATED, 0, &error, &offset, NULL);
    assert_non_null(pattern);
    assert_int_equal(pcre2_jit_compile(pattern, PCRE2_JIT_COMPLETE), 0);
    match_context = pcre2_match_context_create(NULL);
    assert_non_null(match_context);
    pcre2_set_match_limit(match_context, UINT32_MAX);
    pcre2_set_callout(match_context, arrive_from_pattern, NULL);
    trial_run((struct trial){.call = match_stoppably, .width = WIDTH});
}
