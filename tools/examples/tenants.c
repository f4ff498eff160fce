/* Two tenants of equal weight split one P evenly, though one has 100 loops and the other has one. Then a CPU budget
 * stops a loop that checks nothing. scripts.c does both for Lua. */
#include <cede.h>
#include <err.h>
#include <stdio.h>

static int spin(void *unused)
{
    (void)unused;
    for (volatile unsigned long n = 0;;) n++;
    return 0;
}

static int spin_stoppably(void *unused)
{
    return cede_stoppable(spin, unused);
}

static cede_group *start_loops(int count, cede_group_opts opts)
{
    cede_group *group = cede_group_new(&opts);
    if (!group) errx(1, "cannot make a group");
    for (int i = 0; i < count; i++)
        if (cede_group_go(group, spin_stoppably, NULL, CEDE_FOREVER) < 0) errx(1, "cannot start a task");
    return group;
}

static double cpu_ms(cede_group *group)
{
    return (double)cede_group_cpu_time(group) / CEDE_MS;
}

int main(void)
{
    cede_maxprocs(1);
    cede_group *many = start_loops(100, (cede_group_opts){.weight = 100});
    cede_group *one = start_loops(1, (cede_group_opts){.weight = 100});
    while (cpu_ms(many) + cpu_ms(one) < 1000) cede_sleep(50 * CEDE_MS);
    double many_ms = cpu_ms(many), one_ms = cpu_ms(one);
    printf("tenant with 100 loops   %3.0f%% of the CPU\n", 100 * many_ms / (many_ms + one_ms));
    printf("tenant with 1 loop      %3.0f%% of the CPU\n", 100 * one_ms / (many_ms + one_ms));
    cede_group_free(many);
    cede_group_free(one);

    cede_group *runaway = start_loops(1, (cede_group_opts){.cpu_budget = 50 * CEDE_MS});
    int result = cede_group_wait(runaway, CEDE_FOREVER);
    printf("runaway, 50 ms budget   stopped after %.1f ms: %s\n", cpu_ms(runaway), cede_strerror(result));
    cede_group_free(runaway);
    return 0;
}
