#include <lua5.4/lauxlib.h>
#include <lua5.4/lualib.h>

#include "jobs.h"

void script_run(const char *script, unsigned seed, FILE *out)
{
    lua_State *lua = luaL_newstate();
    REQUIRE(lua);
    luaL_openlibs(lua);
    REQUIRE(luaL_loadstring(lua, script) == LUA_OK);
    lua_pushinteger(lua, seed);
    if (lua_pcall(lua, 1, 1, 0) != LUA_OK) errx(1, "Lua: %s", lua_tostring(lua, -1));
    REQUIRE(lua_isstring(lua, -1));
    fputs(lua_tostring(lua, -1), out);
    lua_close(lua);
}

/* Errors and coroutines both leave C frames by longjmp. */
void lua_job(unsigned seed, FILE *out)
{
    script_run("math.randomseed(...)\n"
               "local draw = coroutine.wrap(function() while true do coroutine.yield(math.random(1e6)) end end)\n"
               "local lines = {}\n"
               "for i = 1, 800 do\n"
               "  local _, n = pcall(error, draw())\n"
               "  lines[i] = string.format('%x %.6f', n, math.sqrt(n)):gsub('%a', string.upper)\n"
               "end\n"
               "table.sort(lines, function(a, b) return a > b end)\n"
               "return table.concat(lines, '\\n')",
               seed, out);
}
