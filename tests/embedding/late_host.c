/* A C program that is linked with cede, and loads a plugin once the runtime has threads: `late-host check MODULE`. */
#include <cede.h>
#include <dlfcn.h>

#include "tests/embedding/embedding.h"

static void do_nothing(void *unused)
{
    (void)unused;
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    CHECK(cede_run(do_nothing, NULL) == 0);
    void *module = dlopen(argv[2], RTLD_LAZY);
    if (!module) errx(1, "%s", dlerror());
    void (*run)(void) = (void (*)(void))dlsym(module, "run_checks");
    CHECK(run);
    run();
    return 0;
}
