/* The hog report: tasks that hold a P, or block a thread, for longer than the user allows. Each place is named once. */
#include <unistd.h>

#include "core/base/settings.h"
#include "core/diag/backtrace_text.h"
#include "core/diag/hogs.h"
#include "core/diag/inspect.h"

enum { FRAMES_MAX = 64, PLACES_MAX = 1024 };

struct sighting {
    struct output out;
    struct task *task;
    struct m *m;
    int64_t duration;
};

static uint64_t places[PLACES_MAX];
static size_t place_count;

static bool is_new_place(uint64_t place)
{
    for (size_t i = 0; i < place_count; i++)
        if (places[i] == place) return false;
    if (place_count == PLACES_MAX) return false;
    places[place_count++] = place;
    return true;
}

static void report_hog(void *arg)
{
    struct sighting *sighting = arg;
    struct output *out = &sighting->out;
    struct snapshot snapshot;
    uintptr_t frames[FRAMES_MAX];
    struct backtrace trace = {.frames = frames, .capacity = FRAMES_MAX};
    if (!inspect_task(sighting->task, &snapshot, &trace) ||
        load_relaxed(sighting->m->schedtick) != sighting->m->hog.schedtick)
        return;
    if (snapshot.state != SHOWN_RUNNING && snapshot.state != SHOWN_BLOCKED) return;
    if (!is_new_place(backtrace_place(&trace, true))) return;
    output_print(out, "cede: hog: ");
    output_task(out, snapshot.id, snapshot.name);
    output_print(out, snapshot.state == SHOWN_BLOCKED ? " has blocked its thread for " : " has held its P for ");
    output_duration(out, sighting->duration);
    output_print(out, "\n");
    backtrace_print(out, &trace);
}

void hogs_look(int64_t now)
{
    for (struct m *m = load_acquire(m_records); m; m = m->next_record) {
        uint64_t schedtick = load_acquire(m->schedtick);
        struct task *task = load_relaxed(m->task);
        /* Inside the runtime and without a P, it is queued, or waits for something that it asked cede for. */
        bool waits = !task || (load_relaxed(task->inside) && !load_relaxed(m->p));
        if (waits || schedtick != m->hog.schedtick) {
            m->hog = (struct hog_watch){schedtick, now, false};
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
