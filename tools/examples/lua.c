/* Lua scripts as tasks on one P. The first never yields, and the others answer all the same: the interpreter is the
 * stock one, with no hook. With CEDE_DEBUG=asyncpreemptoff=1 it hangs. `ninja build/examples/lua` builds it. */
#include <cede.h>
#include <err.h>
#include <lua5.4/lauxlib.h>
#include <lua5.4/lualib.h>
#include <stdio.h>

static char endless[] = "print('endless: started') while true do end";

static char *const answering[] = {
    "for i = 1, 3 do sleep(10) print('clock: tick ' .. i) end",
    "sleep(10) local sum = 0 for i = 1, 3000000 do sum = sum + i end print('sum: ' .. sum)",
    "sleep(10) local function dive() string.gsub('x', '.', dive) end print('recursion: ' .. select(2, pcall(dive)))",
};

/* sleep(milliseconds), for scripts. Only the task waits; a lua_State is not tied to a thread. */
static int script_sleep(lua_State *lua)
{
    lua_Integer ms = luaL_checkinteger(lua, 1);
    luaL_argcheck(lua, ms >= 0 && ms <= CEDE_FOREVER / CEDE_MS, 1, "out of range");
    cede_sleep(ms * CEDE_MS);
    return 0;
}

/* Each task has a state of its own. */
static void run_script(void *source)
{
    lua_State *lua = luaL_newstate();
    if (!lua) errx(1, "out of memory");
    luaL_openlibs(lua);
    lua_register(lua, "sleep", script_sleep);
    if (luaL_dostring(lua, source)) warnx("%s", luaL_tolstring(lua, -1, NULL));
    lua_close(lua);
}

int main(void)
{
    cede_maxprocs(1);
    /* Lua uses nearly all of a default stack before its own recursion limit stops it. This leaves room for yours. */
    const cede_opts roomy = {.stack_size = 1 << 20};
    if (cede_go_with(run_script, endless, &roomy) < 0) return 1;

    cede_wg answers = {0};
    for (size_t i = 0; i < sizeof answering / sizeof *answering; i++)
        if (cede_wg_go_with(&answers, run_script, answering[i], &roomy) < 0) return 1;
    cede_wg_wait(&answers, CEDE_FOREVER);
    puts("all answered");
    return 0; /* the endless script ends with the process */
}
