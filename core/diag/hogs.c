/* The hog report: tasks that hold a P, or block a thread, for longer than the user allows. Each place is named once. */
#include <unistd.h>

#include "core/base/settings.h"
#include "core/diag/inspect.h"

enum { FRAMES_MOST = 64, PLACES_MOST = 1024 };

struct sighting {
    struct output out;
    struct task *task;
    struct m *m;
    int64_t duration;
};

static uint64_t places[PLACES_MOST];
static size_t place_count;

static bool is_new_place(uint64_t place)
{
    for (size_t i = 0; i < place_count; i++)
        if (places[i] == place) return false;
    if (place_count == PLACES_MOST) return false;
    places[place_count++] = place;
    return true;
}

static void report_hog(void *arg)
{
    struct sighting *sighting = arg;
    struct output *out = &sighting->out;
    struct snapshot snapshot;
    uintptr_t frames[FRAMES_MOST];
    struct backtrace trace = {.frames = frames, .capacity = FRAMES_MOST};
    if (!inspect_task(sighting->task, &snapshot, &trace) || PEEK(sighting->m->turn) != sighting->m->hog.turn) return;
    if (snapshot.state != TASK_RUNNING && snapshot.state != TASK_BLOCKED) return;
    if (!is_new_place(backtrace_place(&trace, true))) return;
    output_print(out, "cede: hog: ");
    output_task(out, snapshot.id, snapshot.name);
    output_print(out, snapshot.state == TASK_BLOCKED ? " has blocked its thread for " : " has held its P for ");
    output_duration(out, sighting->duration);
    output_print(out, "\n");
    backtrace_print(out, &trace);
}

void hogs_look(int64_t now)
{
    for (struct m *m = LOAD_ACQUIRE(sched.m_records); m; m = m->next_record) {
        uint64_t turn = LOAD_ACQUIRE(m->turn);
        struct task *task = PEEK(m->task);
        /* Inside the runtime and without a P, it is waiting its turn, or for something that it asked cede for. */
        bool waits = !task || (PEEK(task->inside) && !PEEK(m->p));
        if (waits || turn != m->hog.turn) {
            m->hog = (struct hog_watch){turn, now, false};
        } else if (!m->hog.looked_at && now - m->hog.since >= settings.hog_report) {
            m->hog.looked_at = true;
            struct sighting sighting = {{.fd = STDERR_FILENO}, task, m, now - m->hog.since};
            inspect_begin(NULL, false);
            backtraces_run(report_hog, &sighting);
            inspect_end();
            output_flush(&sighting.out); /* afterwards, so that a full stderr holds up no other report */
        }
    }
}
