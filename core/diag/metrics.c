/* The figures of cede_read_stats and of the named groups, in Prometheus's text format. Fractions are printed from whole
 * numbers, since printf would use the locale's decimal mark. */
#include <string.h>

#include "core/diag/groups.h"

#define BILLION INT64_C(1000000000)

static void begin_family(struct output *out, const char *name, const char *type, const char *help)
{
    output_print(out, "# HELP cede_%s %s\n# TYPE cede_%s %s\n", name, help, name, type);
}

/* Prometheus's convention is that the name of a counter, and of nothing else, ends so. */
static const char *type_of(const char *name)
{
    const char *last_word = strrchr(name, '_');
    return last_word && !strcmp(last_word, "_total") ? "counter" : "gauge";
}

static void print_billionths(struct output *out, uint64_t billionths)
{
    uint64_t fraction = billionths % BILLION;
    int digits = 9;
    for (; fraction && fraction % 10 == 0; fraction /= 10) digits--;
    output_print(out, fraction ? "%lu.%0*lu" : "%lu", billionths / BILLION, digits, fraction);
}

static void end_sample(struct output *out, uint64_t billionths)
{
    output_print(out, " ");
    print_billionths(out, billionths);
    output_print(out, "\n");
}

/* ---- The runtime ---- */

static void print_count(struct output *out, const char *name, uint64_t count, const char *help)
{
    begin_family(out, name, type_of(name), help);
    output_print(out, "cede_%s %lu\n", name, count);
}

static void print_fraction(struct output *out, const char *name, uint64_t billionths, const char *help)
{
    begin_family(out, name, type_of(name), help);
    output_print(out, "cede_%s", name);
    end_sample(out, billionths);
}

struct part {
    const char *label;
    uint64_t count;
};

/* The parts end with a null label. */
static void print_parts(struct output *out, const char *name, const char *key, const struct part *parts,
                        const char *help)
{
    begin_family(out, name, type_of(name), help);
    for (; parts->label; parts++) output_print(out, "cede_%s{%s=\"%s\"} %lu\n", name, key, parts->label, parts->count);
}

static void print_delays(struct output *out, const cede_stats *stats)
{
    begin_family(out, "delay_seconds", "histogram", "How long tasks waited for a P after being woken or preempted.");
    uint64_t count = 0;
    for (int i = 0; i < CEDE_DELAY_BUCKETS; i++) {
        count += stats->delays[i];
        output_print(out, "cede_delay_seconds_bucket{le=\"");
        if (i < CEDE_DELAY_BUCKETS - 1)
            print_billionths(out, (uint64_t)CEDE_US << i);
        else
            output_print(out, "+Inf");
        output_print(out, "\"} %lu\n", count);
    }
    /* Many tasks wait at once, so this sum can outgrow a count of nanoseconds. */
    output_print(out, "cede_delay_seconds_sum %lu.%06lu\ncede_delay_seconds_count %lu\n", stats->delay_sum_us / 1000000,
                 stats->delay_sum_us % 1000000, count);
}

static void print_runtime(struct output *out, const cede_stats *stats)
{
    static const char *const sources[] = {[CEDE_PROCS_FROM_AFFINITY] = "affinity",
                                          [CEDE_PROCS_FROM_CGROUP] = "cgroup",
                                          [CEDE_PROCS_FROM_ENVIRONMENT] = "environment",
                                          [CEDE_PROCS_FROM_CALL] = "call"};
    print_count(out, "tasks", stats->tasks, "Tasks that are alive, started or not.");
    print_count(out, "threads", stats->threads, "Threads of cede's, and one for main.");
    print_count(out, "procs", stats->procs, "Ps: how many tasks may run at once.");
    print_parts(out, "procs_info", "source", (struct part[]){{sources[stats->procs_source], 1}, {0}},
                "Where the number of Ps came from.");
    print_parts(out, "queued_tasks", "queue",
                (struct part[]){{"local", stats->queued_local}, {"global", stats->queued_global}, {0}},
                "Tasks that are ready to run, in the Ps' own queues or the shared ones.");
    print_count(out, "queued_threads", stats->queued_threads, "Queued tasks that keep a thread.");
    print_count(out, "held_tasks", stats->held, "Tasks held back from starting, for want of threads or stacks.");
    print_count(out, "stacks", stats->stacks, "Stacks that have pages, in use or pooled.");
    print_count(out, "stack_bytes", stats->stack_bytes, "The address space of those stacks.");
    print_parts(out, "preemptions_total", "kind",
                (struct part[]){{"kept_thread", stats->kept_thread},
                                {"switched", stats->switched},
                                {"borrowed", stats->borrowed},
                                {"backstop", stats->backstops},
                                {0}},
                "Asynchronous preemptions.");
    print_count(out, "cooperative_preemptions_total", stats->cooperative, "Requests honoured at a yield point.");
    print_count(out, "declined_signals_total", stats->declined, "Signals that came where the task could not stop.");
    print_count(out, "handoffs_total", stats->handoffs, "Ps taken from threads that were blocked.");
    print_count(out, "steals_total", stats->steals, "Times that a P took tasks from another.");
    print_fraction(out, "cgroup_cpu_limit", (uint64_t)(stats->cpu_limit * 1000 + 0.5) * (BILLION / 1000),
                   "The cgroup's limit in CPUs, or 0 for none.");
    print_count(out, "cgroup_throttled_periods_total", stats->throttled_periods,
                "Periods in which that cgroup ran out of CPU time.");
    print_fraction(out, "cgroup_throttled_seconds_total", (uint64_t)stats->throttled_ns,
                   "How long that cgroup was throttled.");
    print_delays(out, stats);
}

/* ---- Groups ---- */

/* The format has escapes for three characters. What else name_show turns into \xNN stays so, as visible text. */
static void print_label_value(struct output *out, const char *name)
{
    char shown[NAME_SHOWN];
    name_show(shown, name);
    for (const char *rest = shown, *escape;; rest = escape + strlen("\\xNN")) {
        escape = strchrnul(rest, '\\');
        output_print(out, "%.*s", (int)(escape - rest), rest);
        if (!*escape) return;
        const char *own = !strncmp(escape, "\\x22", 4)   ? "\""
                          : !strncmp(escape, "\\x5c", 4) ? "\\"
                          : !strncmp(escape, "\\x0a", 4) ? "n"
                                                         : NULL;
        output_print(out, "\\%.4s", own ? own : escape);
    }
}

enum group_figure { CPU_TIME, THROTTLED_TIME, WEIGHT, LIMIT, BUDGET, GROUP_FIGURES };

static const struct {
    const char *name, *help;
} group_families[GROUP_FIGURES] = {
    [CPU_TIME] = {"group_cpu_seconds_total", "CPU time of the group, and of those nested in it."},
    [THROTTLED_TIME] = {"group_throttled_seconds_total", "How long the group's CPU limit has held it back."},
    [WEIGHT] = {"group_weight", "The group's weight, or 0 for none."},
    [LIMIT] = {"group_cpu_limit", "The group's limit in CPUs, or 0 for none."},
    [BUDGET] = {"group_cpu_budget_seconds", "The CPU time after which the group is cancelled, or 0 for none."},
};

struct group_family {
    struct output *out;
    enum group_figure figure;
};

static void print_group(const struct group_snapshot *group, void *arg)
{
    const struct group_family *family = arg;
    if (!group->name[0]) return;
    int64_t billionths[GROUP_FIGURES] = {
        [CPU_TIME] = group->cpu_time,       [THROTTLED_TIME] = group->throttled_time,
        [WEIGHT] = group->weight * BILLION, [LIMIT] = group_limit_in_thousandths(group) * (BILLION / 1000),
        [BUDGET] = group->budget,
    };
    output_print(family->out, "cede_%s{group=\"", group_families[family->figure].name);
    print_label_value(family->out, group->name);
    /* Summing the groups of one name instead would give a counter that falls when one of them is freed. */
    output_print(family->out, "\",id=\"%lu\"}", group->id);
    end_sample(family->out, (uint64_t)max64(billionths[family->figure], 0));
}

static void print_groups(struct output *out)
{
    for (enum group_figure figure = 0; figure < GROUP_FIGURES; figure++) {
        const char *name = group_families[figure].name;
        begin_family(out, name, type_of(name), group_families[figure].help);
        sanitizers_ignore_begin();
        groups_visit(print_group, &(struct group_family){out, figure});
        sanitizers_ignore_end();
    }
}

int cede_write_metrics(int fd)
{
    /* A task's stack may be small; and with a shared buffer, one slow reader would hold up every other. */
    struct scrape {
        struct output out;
        cede_stats stats;
    } *scrape = os_map(sizeof *scrape);
    if (!scrape) return -ENOMEM;
    int saved_errno = errno;
    cede_read_stats(&scrape->stats);
    scrape->out.fd = fd;
    cede_blocking_begin();
    print_runtime(&scrape->out, &scrape->stats);
    print_groups(&scrape->out);
    output_flush(&scrape->out);
    cede_blocking_end();
    int error = scrape->out.error;
    os_unmap(scrape, sizeof *scrape);
    *cede_errno_location() = saved_errno;
    return error;
}
