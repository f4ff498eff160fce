/* The trace file: Chrome's JSON array format, which viewers open even if a kill leaves it without its last bracket. */
#include <string.h>
#include <unistd.h>

#include "core/base/settings.h"
#include "core/base/trace.h"
#include "core/diag/groups.h"
#include "core/diag/output.h"
#include "core/diag/trace_file.h"
#include "core/sched/p.h"
#include "core/sched/tracing.h"
#include "platform/file.h"

enum { OUTSIDE_TRACK = CEDE_MAX_PROCS };

static struct output out;
static int pid;
static struct moment {
    int64_t time;
    uint64_t ticks;
} first;
static double ns_per_tick;
static bool track_is_named[OUTSIDE_TRACK + 1];
static uint64_t dropped_so_far;

/* The thread may lose its CPU between the two readings, which would stretch the whole trace. So the tightest pair wins.
 */
static struct moment read_both_clocks(void)
{
    enum { TRIES = 8 };
    struct moment best = {0};
    int64_t least_gap = CEDE_FOREVER;
    for (int i = 0; i < TRIES; i++) {
        struct moment moment = {.time = os_now()};
        moment.ticks = cpu_ticks();
        int64_t gap = os_now() - moment.time;
        if (gap < least_gap) best = moment, least_gap = gap;
    }
    return best;
}

static void give_up(int error)
{
    store_relaxed(tracing, false);
    report("CEDE_TRACE: cannot write \"%.200s\" (%s); going on without a trace", settings.trace_path,
           strerrordesc_np(-error));
}

void trace_open(void)
{
    if (!settings.trace_path[0]) return;
    trace_outside_ring = os_map_sparse(sizeof *trace_outside_ring);
    out.fd = trace_outside_ring ? os_file_create(settings.trace_path) : -ENOMEM;
    if (out.fd < 0) {
        give_up(out.fd);
        return;
    }
    pid = getpid();
    first = read_both_clocks();
    output_print(&out, "[{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_name\",\"args\":{\"name\":\"cede\"}}", pid);
    store_relaxed(tracing, true);
    trace_prepare(p_count_wanted());
}

static int64_t to_ns(uint64_t ticks)
{
    return max64((int64_t)((double)(int64_t)(ticks - first.ticks) * ns_per_tick), 0);
}

/* In microseconds, and without the locale's decimal mark. */
static void print_time(const char *key, int64_t ns)
{
    output_print(&out, ",\"%s\":%ld.%03ld", key, ns / 1000, ns % 1000);
}

/* `kind` and `id` stand in for an empty name. */
static void print_label(const char *key, const char *name, const char *kind, uint64_t id)
{
    char shown[NAME_SHOWN], escaped[2 * NAME_SHOWN], *end = escaped;
    name_show(shown, name);
    for (const char *c = shown; *c; *end++ = *c++)
        if (*c == '\\') *end++ = '\\'; /* the only character left that JSON minds */
    *end = 0;
    if (*escaped)
        output_print(&out, ",\"%s\":\"%s\"", key, escaped);
    else
        output_print(&out, ",\"%s\":\"%s %lu\"", key, kind, id);
}

/* A counter for each group. */
static void print_group(const struct group_snapshot *group, void *unused)
{
    (void)unused;
    output_print(&out, ",\n{\"ph\":\"C\",\"pid\":%d,\"id\":%lu", pid, group->id);
    print_label("name", group->name, "group", group->id);
    print_time("ts", to_ns(cpu_ticks()));
    output_print(&out, ",\"args\":{\"weight\":%u", group->weight);
    print_time("CPU time (us)", group->cpu_time);
    print_time("throttled (us)", group->throttled_time);
    output_print(&out, "}}");
}

static void print_event(int track, const struct trace_event *event)
{
    int64_t began = to_ns(event->began);
    output_print(&out, ",\n{\"ph\":\"%s\",\"pid\":%d,\"tid\":%d", event->is_run ? "X" : "i", pid, track + 1);
    print_time("ts", began);
    if (event->is_run) {
        print_time("dur", max64(to_ns(event->ended) - began, 0));
        print_label("name", event->name, "task", event->task);
        output_print(&out, ",\"args\":{\"task\":%lu,\"end\":\"%s\"", event->task, event->what);
        output_print(&out, event->group ? ",\"group\":%lu}}" : "}}", event->group);
    } else {
        output_print(&out, ",\"s\":\"t\",\"name\":\"%s\",\"args\":{\"task\":%lu", event->what, event->task);
        print_label("task name", event->name, "task", event->task);
        output_print(&out, "}}");
    }
}

static void name_track(int track)
{
    if (track_is_named[track]) return;
    track_is_named[track] = true;
    output_print(&out, ",\n{\"ph\":\"M\",\"pid\":%d,\"tid\":%d,\"name\":\"thread_name\",\"args\":{\"name\":", pid,
                 track + 1);
    output_print(&out, track == OUTSIDE_TRACK ? "\"timers, I/O and threads\"}}" : "\"P%d\"}}", track);
}

/* Returns how many events the ring has dropped. */
static uint64_t drain_ring(int track, struct trace_ring *ring, bool is_last)
{
    if (!ring) return 0;
    name_track(track);
    /* The open run is copied first, since it may end while the others are printed. */
    uint64_t written_before = load_acquire(ring->written);
    struct trace_event run = ring->run;
    atomic_thread_fence(memory_order_acquire);
    uint64_t written = load_acquire(ring->written);
    for (uint64_t read = load_relaxed(ring->read); read < written; read++) {
        print_event(track, &ring->events[read % RING_EVENTS]);
        if (read % 1024 == 1023 || read + 1 == written) store_release(ring->read, read + 1);
    }
    /* A task that never gave way may be just what the user is looking for. */
    if (is_last && run.task && written == written_before) {
        run.ended = cpu_ticks();
        run.what = "still running";
        run.is_run = true;
        run.name[NAME_KEPT] = 0;
        print_event(track, &run);
    }
    return load_relaxed(ring->dropped);
}

static void drain(bool is_last)
{
    /* One rate for the whole file, or runs that touch would seem to overlap. */
    if (ns_per_tick == 0) {
        thread_pause(max64(first.time + 5 * CEDE_MS - os_now(), 0));
        struct moment now = read_both_clocks();
        ns_per_tick = (double)(now.time - first.time) / (double)(now.ticks - first.ticks);
    }
    uint64_t dropped = drain_ring(OUTSIDE_TRACK, trace_outside_ring, is_last);
    FOR_EACH_P (p) dropped += drain_ring(p->id, __atomic_load_n(&p->trace, __ATOMIC_ACQUIRE), is_last);
    groups_visit(print_group, NULL);
    if (dropped != dropped_so_far || is_last) {
        output_print(&out, ",\n{\"ph\":\"C\",\"pid\":%d,\"name\":\"dropped events\",\"args\":{\"dropped\":%lu}", pid,
                     dropped);
        print_time("ts", to_ns(cpu_ticks()));
        output_print(&out, is_last ? "}\n]\n" : "}");
    }
    dropped_so_far = dropped;
    output_flush(&out);
    if (out.error) give_up(out.error);
}

void trace_drain(void)
{
    drain(false);
}

void trace_close(void)
{
    if (!TRACING) return;
    drain(true);
    if (dropped_so_far && !out.error)
        report("CEDE_TRACE: %lu events came faster than they could be written, and were dropped", dropped_so_far);
}
