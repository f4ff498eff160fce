/* 100,000 tasks wait on one channel. Each costs a few kilobytes, and none costs a thread. */
#include <cede.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TASKS = 100000 };

static cede_wg arrived, finished;

/* The number after a label in the kernel's account of this process. */
static long kernel_says(const char *label)
{
    char text[8192] = "";
    FILE *file = fopen("/proc/self/status", "r");
    if (!file || fread(text, 1, sizeof text - 1, file) == 0) abort();
    fclose(file);
    const char *found = strstr(text, label);
    return found ? strtol(found + strlen(label), NULL, 10) : 0;
}

/* Resident memory and page tables. */
static long bytes_in_use(void)
{
    return (kernel_says("VmRSS:") + kernel_says("VmPTE:")) * 1024;
}

static void wait_for_close(void *gate)
{
    cede_wg_done(&arrived);
    cede_chan_recv(gate, NULL, CEDE_FOREVER);
}

static void park_many(void *gate)
{
    long before = bytes_in_use();
    cede_wg_add(&arrived, TASKS);
    for (int i = 0; i < TASKS; i++)
        if (cede_wg_go(&finished, wait_for_close, gate) < 0) abort();
    cede_wg_wait(&arrived, CEDE_FOREVER);

    cede_stats stats;
    cede_read_stats(&stats);
    printf("tasks: %" PRIu64 "\n", stats.tasks); /* this one counts too */
    printf("bytes per task: %ld\n", (bytes_in_use() - before) / TASKS);
    printf("OS threads: %ld\n", kernel_says("Threads:"));

    cede_chan_close(gate);
    cede_wg_wait(&finished, CEDE_FOREVER);
}

int main(void)
{
    cede_chan *gate = cede_chan_new(0, 0);
    if (!gate || cede_run(park_many, gate) < 0) return 1;
    cede_chan_free(gate);
    return 0;
}
