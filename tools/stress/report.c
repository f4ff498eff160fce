#include "report.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

/* Returned by value, so that one printf can take several. */
struct text {
    char s[24];
};

/* Three significant digits, in the first unit that keeps the number below 1000. Units are 1000 apart. */
static struct text scaled(double value, const char *const units[4])
{
    int unit = 0;
    for (; unit < 3 && value >= 999.5; unit++) value /= 1000;
    struct text text;
    snprintf(text.s, sizeof text.s, value < 999.5 ? "%.3g%s" : "%.0f%s", value, units[unit]);
    return text;
}

static struct text time_text(int64_t ns)
{
    return ns ? scaled((double)ns, (const char *const[]){"ns", "us", "ms", "s"}) : (struct text){"0"};
}

static struct text count_text(uint64_t count)
{
    return scaled((double)count, (const char *const[]){"", "k", "M", "G"});
}

static const char *plural(int count)
{
    return count == 1 ? "" : "s";
}

void report_progress(const struct scenario *scenario, int64_t elapsed, int64_t duration)
{
    static int64_t shown = -1;
    int64_t tenths = elapsed / (SECOND / 10);
    if (tenths == shown) return;
    shown = tenths;
    if (!isatty(STDERR_FILENO)) return;
    fprintf(stderr, "\r%s: %.1fs of %s%s\033[K", scenario->name, (double)tenths / 10, time_text(duration).s,
            elapsed > duration ? ", waiting for each task to run once more" : "");
}

void report_progress_done(void)
{
    if (isatty(STDERR_FILENO)) fputs("\r\033[K", stderr);
}

static const char *verdict(const struct result *result)
{
    return result->failure[0] ? "failed" : result_starved(result) ? "starved" : result_passed(result) ? "ok" : "unfair";
}

static void print_work(const struct result *result)
{
    const char *separator = "";
    for (int kind = 0; kind < KINDS; kind++) {
        if (!result->hogs_of_kind[kind]) continue;
        printf("%s%s %s", separator, count_text(result->work[kind]).s, kinds[kind].steps);
        separator = ", ";
    }
    putchar('\n');
}

#define ROW "%-9s %-7s %5s %3s %7s %7s %7s %8s %8s %8s %7s %8s %8s  %s"

void report_row(const struct result *result, const struct options *options, bool first)
{
    if (first) {
        printf("%s beside a task that sleeps 1ms at a time; at least %s for each scenario.\n\n",
               options->movable ? "Movable hogs" : "Hogs", time_text(options->duration).s);
        printf("%28s%s\n", "", "-- sleeper's lateness --  longest      gap    hogs'");
        printf(ROW "\n", "scenario", "verdict", "hogs", "Ps", "p50", "p99", "worst", "hog wait", "allowed", "fairness",
               "threads", "preempts", "handoffs", "work done");
    }
    struct text fairness;
    snprintf(fairness.s, sizeof fairness.s, "%.3f", result->fairness);
    printf(ROW, result->scenario->name, verdict(result), count_text(result->hogs).s, count_text(result->procs).s,
           time_text(result->p50).s, time_text(result->p99).s, time_text(result->worst).s,
           time_text(result->hog_wait).s, time_text(result->allowed_gap).s, fairness.s, count_text(result->threads).s,
           count_text(result->preemptions).s, count_text(result->handoffs).s,
           result->scenario->is_mix ? "see below\n" : "");
    if (!result->scenario->is_mix) print_work(result);
    fflush(stdout);
}

static void print_histograms(const struct result *results, int count)
{
    printf("\nWake-ups by lateness\n%-9s", "scenario");
    int64_t below = FIRST_BUCKET_BELOW;
    for (int bucket = 0; bucket < BUCKETS - 1; bucket++, below *= 10) {
        char heading[sizeof(struct text) + 1];
        snprintf(heading, sizeof heading, "<%s", time_text(below).s);
        printf(" %8s", heading);
    }
    printf(" %8s\n", "more");
    for (const struct result *result = results; result < results + count; result++) {
        printf("%-9s", result->scenario->name);
        for (int bucket = 0; bucket < BUCKETS; bucket++) printf(" %8" PRIu64, result->histogram[bucket]);
        putchar('\n');
    }
}

static struct text figure_text(const struct figure *figure, int64_t value)
{
    return figure->is_time ? time_text(value) : count_text(value);
}

static void print_trouble(const struct result *result)
{
    const char *name = result->scenario->name;
    if (result->failure[0]) printf("FAILED %s: its process %s.\n", name, result->failure);
    if (result->sleeper_starved)
        printf("STARVED %s: the sleeper was kept waiting for %s, past the %s allowed.\n", name,
               time_text(result->worst).s, time_text(result->allowed_gap).s);
    if (result->starved_hogs)
        printf("STARVED %s: %d of %d hogs stood still for up to %s, past the %s allowed.\n", name, result->starved_hogs,
               result->hogs, time_text(result->hog_wait).s, time_text(result->allowed_gap).s);
    if (result->probe_starved)
        printf("STARVED %s: a task from a plain thread was kept waiting past the %s allowed.\n", name,
               time_text(result->allowed_gap).s);
    for (const struct figure *figure = result->figures; figure < result->figures + result->figure_count; figure++)
        if (result_breaks(result, figure))
            printf("UNFAIR %s: %s was %s, past the %s allowed.\n", name, figure->wording,
                   figure_text(figure, figure->value).s, figure_text(figure, figure->limit).s);
}

void report_summary(const struct result *results, int count)
{
    for (int i = 0; i < count; i++) {
        if (!results[i].scenario->is_mix) continue;
        printf("\nWork done in the mix: ");
        print_work(&results[i]);
    }
    print_histograms(results, count);
    putchar('\n');
    int passed = 0;
    for (int i = 0; i < count; i++) {
        print_trouble(&results[i]);
        passed += result_passed(&results[i]);
    }
    printf("%d of %d scenario%s passed%s.\n", passed, count, plural(count), passed == count ? ": no task starved" : "");
}

static const char *json_bool(bool value)
{
    return value ? "true" : "false";
}

static void print_json_sleeper(const struct result *result)
{
    printf("      \"sleeper\": {\"starved\": %s, \"wakeups\": %" PRIu64 ", \"p50_ns\": %" PRId64
           ", \"p99_ns\": %" PRId64 ", \"worst_ns\": %" PRId64 ", \"histogram\": [",
           json_bool(result->sleeper_starved), result->wakeups, result->p50, result->p99, result->worst);
    for (int bucket = 0; bucket < BUCKETS; bucket++)
        printf("%s%" PRIu64, bucket ? ", " : "", result->histogram[bucket]);
    puts("]},");
}

static void print_json_hogs(const struct result *result)
{
    printf("      \"hogs\": {\"count\": %d, \"starved\": %d, \"longest_gap_ns\": %" PRId64
           ", \"longest_wait_ns\": %" PRId64 ", \"fairness\": %.4f, \"work\": {",
           result->hogs, result->starved_hogs, result->hog_gap, result->hog_wait, result->fairness);
    const char *separator = "";
    for (int kind = 0; kind < KINDS; kind++) {
        if (!result->hogs_of_kind[kind]) continue;
        printf("%s\"%s\": %" PRIu64, separator, kinds[kind].steps, result->work[kind]);
        separator = ", ";
    }
    puts("}},");
}

static void print_json_tenants(const struct result *result)
{
    if (!result->tenant_count) return;
    printf("      \"tenants\": [");
    for (int i = 0; i < result->tenant_count; i++) {
        const struct tenant *tenant = &result->tenants[i];
        printf("%s{\"weight\": %" PRIu32 ", \"cpu_ns\": %" PRId64 ", \"due_ns\": %" PRId64
               ", \"longest_wait_ns\": %" PRId64 ", \"allowed_gap_ns\": %" PRId64 "}",
               i ? ", " : "", tenant->weight, tenant->cpu_time, tenant->due, tenant->hog_wait, tenant->allowed_gap);
    }
    puts("],");
}

static void print_json_rules(const struct result *result)
{
    printf("      \"rules\": {");
    for (int i = 0; i < result->figure_count; i++) {
        const struct figure *figure = &result->figures[i];
        printf("%s\"%s\": {\"value\": %" PRId64 ", \"limit\": %" PRId64 ", \"broken\": %s}", i ? ", " : "",
               figure->name, figure->value, figure->limit, json_bool(result_breaks(result, figure)));
    }
    puts("},");
}

/* No string here comes from the user, so none needs escaping. */
void report_json(const struct result *results, int count, const struct options *options)
{
    printf("{\n  \"movable\": %s,\n  \"seed\": %d,\n  \"duration_ns\": %" PRId64 ",\n  \"scenarios\": [\n",
           json_bool(options->movable), options->seed, options->duration);
    bool passed = true;
    for (const struct result *result = results; result < results + count; result++) {
        printf("    {\n      \"name\": \"%s\", \"verdict\": \"%s\",", result->scenario->name, verdict(result));
        if (result->failure[0]) printf(" \"failure\": \"%s\",", result->failure);
        printf(" \"procs\": %d, \"elapsed_ns\": %" PRId64 ", \"allowed_gap_ns\": %" PRId64 ",\n", result->procs,
               result->elapsed, result->allowed_gap);
        print_json_sleeper(result);
        print_json_hogs(result);
        print_json_tenants(result);
        print_json_rules(result);
        printf("      \"lock_waits\": %" PRIu64 ",\n", result->lock_waits);
        printf("      \"threads\": %ld, \"preemptions\": %" PRIu64 ", \"handoffs\": %" PRIu64 "\n    }%s\n",
               result->threads, result->preemptions, result->handoffs, result + 1 < results + count ? "," : "");
        passed &= result_passed(result);
    }
    printf("  ],\n  \"passed\": %s\n}\n", json_bool(passed));
}
