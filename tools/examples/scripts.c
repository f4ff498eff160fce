/* A script service on stock Lua: a weight for each tenant, a CPU budget and an arena for each request, and a bill.
 * `ninja build/examples/scripts` builds it. Arguments, if any, are scripts to run in place of the ones below. */
#include <cede.h>
#include <err.h>
#include <lua5.4/lauxlib.h>
#include <lua5.4/lualib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BUDGET (200 * CEDE_MS)
#define ARENA_SIZE ((size_t)16 << 20)

enum { GOLD, BASIC, TENANTS };

static struct tenant {
    const char *name;
    uint32_t weight;
    cede_group *group;
} tenants[TENANTS] = {[GOLD] = {"gold", 400, NULL}, [BASIC] = {"basic", 100, NULL}};

struct request {
    int tenant;
    const char *script;
};

static struct request samples[] = {
    {BASIC, "while true do end"},
    {BASIC, "return #('x'):rep(1 << 30)"},
    {BASIC, "os.exit()"},
    {GOLD, "string.find(('a'):rep(200), ('a-'):rep(12)..'b')"}, /* loops in C, where no Lua hook runs */
    {GOLD, "repeat pcall(error) until false"},
    {GOLD, "local n = 0 for i = 1, 1000 do n = n + i end return n"},
};

/* ---- Running one script ---- */

/* A stopped script leaves its lua_State half changed, so that lua_close would be unsafe. All that the state owns is
 * therefore in one arena, which is freed whole. */
struct run {
    const char *script;
    const char *answer; /* may point into the arena */
    char *arena;
    size_t used;
};

/* Nothing is reused, so the limit is on all that a request allocates, garbage included. */
static void *allocate(void *arg, void *old, size_t old_size, size_t size)
{
    struct run *run = arg;
    if (size == 0) return NULL;
    if (old && size <= old_size) return old;
    if (size > ARENA_SIZE - run->used) return NULL;
    void *block = run->arena + run->used;
    run->used += (size + 15) & ~(size_t)15;
    return old ? memcpy(block, old, old_size) : block;
}

/* Scripts get nothing that holds an fd or a lock, which a stop would leak; nor bytecode, which Lua does not check. */
static int evaluate(lua_State *lua)
{
    static const luaL_Reg libraries[] = {
        {"_G", luaopen_base}, {"string", luaopen_string}, {"table", luaopen_table}, {"math", luaopen_math}};
    static const char *const withheld[] = {"dofile", "loadfile", "load", "print"};
    const char *script = lua_touserdata(lua, 1);
    for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++)
        luaL_requiref(lua, libraries[i].name, libraries[i].func, true);
    for (size_t i = 0; i < sizeof withheld / sizeof *withheld; i++) {
        lua_pushnil(lua);
        lua_setglobal(lua, withheld[i]);
    }
    if (luaL_loadbufferx(lua, script, strlen(script), "=script", "t") != LUA_OK) return lua_error(lua);
    lua_call(lua, 0, 1);
    luaL_tolstring(lua, -1, NULL);
    return 1;
}

static int interpret(void *arg)
{
    struct run *run = arg;
    lua_State *lua = lua_newstate(allocate, run);
    if (!lua) return -ENOMEM;
    lua_pushcfunction(lua, evaluate);
    lua_pushlightuserdata(lua, (void *)run->script);
    lua_pcall(lua, 1, 1, 0);
    run->answer = lua_type(lua, -1) == LUA_TSTRING ? lua_tostring(lua, -1) : "an error that is not a string";
    return 0;
}

static int interpret_stoppably(void *run)
{
    return cede_stoppable(interpret, run);
}

/* ---- The service ---- */

/* A task of the tenant's group, so the request's group nests there. It returns 0, since an error would cancel the
 * tenant's other requests. */
static int serve(void *arg)
{
    const struct request *request = arg;
    const cede_opts roomy = {.stack_size = 1 << 20}; /* Lua's deepest recursion overflows a default stack */
    struct run run = {.script = request->script, .arena = malloc(ARENA_SIZE)};
    cede_group *group = cede_group_new(&(cede_group_opts){.cpu_budget = BUDGET});
    int error = group && run.arena ? 0 : -ENOMEM;
    if (!error) error = cede_group_go_with(group, interpret_stoppably, &run, &roomy, CEDE_FOREVER);
    if (!error) error = cede_group_wait(group, CEDE_FOREVER);
    printf("%-5s  %s  =>  %s\n", tenants[request->tenant].name, run.script, error ? cede_strerror(error) : run.answer);
    cede_group_free(group);
    free(run.arena);
    return 0;
}

static void submit(struct request *request)
{
    int error = cede_group_go(tenants[request->tenant].group, serve, request, CEDE_FOREVER);
    if (error) errx(1, "cannot start a request: %s", cede_strerror(error));
}

int main(int argc, char **argv)
{
    for (struct tenant *t = tenants; t < tenants + TENANTS; t++) {
        t->group = cede_group_new(&(cede_group_opts){.name = t->name, .weight = t->weight});
        if (!t->group) errx(1, "cannot make a group");
    }
    for (int i = 1; i < argc; i++) {
        struct request request = {BASIC, argv[i]};
        submit(&request);
        cede_group_wait(tenants[BASIC].group, CEDE_FOREVER);
    }
    for (size_t i = 0; argc == 1 && i < sizeof samples / sizeof *samples; i++) submit(&samples[i]);

    for (struct tenant *t = tenants; t < tenants + TENANTS; t++) cede_group_wait(t->group, CEDE_FOREVER);
    for (struct tenant *t = tenants; t < tenants + TENANTS; t++) {
        printf("bill for %s: %.1f ms of CPU\n", t->name, (double)cede_group_cpu_time(t->group) / CEDE_MS);
        cede_group_free(t->group);
    }
    return 0;
}
