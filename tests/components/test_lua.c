#include <stdlib.h>

#include "tests/components/compare.h"

TEST(scripts_give_the_serial_bytes, .procs = 2, .also_movable = true, .env = SHORT_SLICE)
{
    expect_serial_bytes(lua_job);
}

/* Ways to recurse through C until Lua stops it; gsub has the largest frames. Each level computes a little, so that
 * signals come at every depth. */
#define DIVES                                                                                                          \
    "local depth\n"                                                                                                    \
    "local function step() depth = depth + 1 for _ = 1, 200 do end end\n"                                              \
    "local function by_gsub() step() string.gsub('x', '.', by_gsub) end\n"                                             \
    "local function by_sort() step() table.sort({1, 2}, by_sort) end\n"                                                \
    "local function by_format() step() string.format('%s', setmetatable({}, {__tostring = by_format})) end\n"          \
    "local function by_parser() assert(load('return ' .. ('('):rep(1000) .. 1 .. (')'):rep(1000))) end\n"              \
    "local function dive_all(protect)\n"                                                                               \
    "  local lines = {}\n"                                                                                             \
    "  for i, dive in ipairs {by_gsub, by_sort, by_format, by_parser} do\n"                                            \
    "    depth = 0\n"                                                                                                  \
    "    local _, message = protect(dive)\n"                                                                           \
    "    lines[i] = depth .. ' ' .. tostring(message)\n"                                                               \
    "  end\n"                                                                                                          \
    "  return table.concat(lines, '\\n')\n"                                                                            \
    "end\n"

enum { DIVE_COUNT = 4 };

static void expect_each_dive_to_end_in(const char *message, component_job *job)
{
    expect_serial_bytes(job);
    struct output output = output_of(job, 0);
    if (count_occurrences(output.bytes, message) != DIVE_COUNT) fail_msg("not all \"%s\":\n%s", message, output.bytes);
    free(output.bytes);
}

static void dive_under_pcall(unsigned seed, FILE *out)
{
    script_run(DIVES "return dive_all(pcall)", seed, out);
}

TEST(the_recursion_limit_fits_a_default_stack_under_pcall, .procs = 2, .also_movable = true, .env = SHORT_SLICE)
{
    expect_each_dive_to_end_in("stack overflow", dive_under_pcall);
}

static void dive_under_xpcall(unsigned seed, FILE *out)
{
    script_run(DIVES "return dive_all(function(dive) return xpcall(dive, debug.traceback) end)", seed, out);
}

TEST(the_recursion_limit_fits_a_default_stack_under_xpcall, .procs = 2, .env = SHORT_SLICE)
{
    expect_each_dive_to_end_in("stack overflow", dive_under_xpcall);
}

/* Lua lets a message handler go a tenth past the limit, and this one uses it all. */
static void dive_in_the_handler_too(unsigned seed, FILE *out)
{
    script_run(DIVES "return dive_all(function(dive) return xpcall(dive, by_gsub) end)", seed, out);
}

/* It needs 448K, and a default stack has 444K above its guard. */
TEST(a_message_handler_that_recurses_fits_a_1m_stack, .procs = 2, .env = SHORT_SLICE " CEDE_STACK=1M")
{
    expect_each_dive_to_end_in("error in error handling", dive_in_the_handler_too);
}
