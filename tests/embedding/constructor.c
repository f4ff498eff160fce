/* The first use of cede is in a constructor. In a plugin, that holds the loader's lock while it waits for tasks. */
#include <cede.h>

#include "tests/embedding/embedding.h"

static bool constructed;

/* The earliest priority that a program may use: in a static link it runs ahead of cede's own. */
__attribute__((constructor(101))) static void construct(void)
{
    constructed = cede_run(exercise_cede, NULL) == 0;
}

void run_checks(void)
{
    CHECK(constructed);
    CHECK(cede_run(exercise_cede, NULL) == 0);
}
