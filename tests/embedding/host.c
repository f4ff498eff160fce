/* A C program that is linked with neither cede nor an unwinder: `host ACTION MODULE`. */
#include <cede.h> /* for its types alone */
#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "tests/embedding/embedding.h"

#define LOOK_UP(module, function) ((__typeof__(function) *)look_up(module, #function))

void start_ticking(atomic_int *ticks);

static void *look_up(void *module, const char *name)
{
    void *address = dlsym(module, name);
    if (!address) errx(1, "%s", dlerror());
    return address;
}

static void await_growth(atomic_int *count)
{
    for (int before = *count; *count - before < 3;) usleep(1000);
}

static void close_while_ticking(void *plugin)
{
    static atomic_int ticks;
    LOOK_UP(plugin, start_ticking)(&ticks);
    CHECK(dlclose(plugin) == 0);
    await_growth(&ticks);
}

static void claim_for_ever(void *own_turns)
{
    static void *_Atomic last;
    for (;;)
        if (atomic_exchange(&last, own_turns) != own_turns) ++*(atomic_int *)own_turns;
}

/* On one P, the two loops take turns only by preemption. */
static void use_library(void *library)
{
    static atomic_int turns[2];
    CHECK(LOOK_UP(library, cede_maxprocs)(1) > 0);
    for (int i = 0; i < 2; i++) CHECK(LOOK_UP(library, cede_go)(claim_for_ever, &turns[i]) == 0);
    await_growth(&turns[0]);
    CHECK(dlclose(library) == 0);
    await_growth(&turns[1]);
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    CHECK(!dlsym(RTLD_DEFAULT, "cede_go"));
    void *module = dlopen(argv[2], RTLD_LAZY);
    if (!module) errx(1, "%s", dlerror());
    if (strcmp(argv[1], "check") == 0)
        LOOK_UP(module, run_checks)();
    else if (strcmp(argv[1], "close") == 0)
        close_while_ticking(module);
    else if (strcmp(argv[1], "use") == 0)
        use_library(module);
    else
        errx(2, "there is no action '%s'", argv[1]);
    return 0;
}
