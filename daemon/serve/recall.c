#include "serve/recall.h"

#include <stdlib.h>

#include "loop/clock.h"
#include "serve/model.h"

#define RECENT_SAMPLES 500000 /* 16 MB at the most. */

/* It is a job of the writer, so it reads exactly the commits that the loop has seen when it ends.
 */
struct refill {
    struct store_job job;
    struct daemon *daemon;
    struct recent *recent;
    struct recall recall;
};

struct recent *recall_plan(struct model *const *models, size_t count, struct error *err)
{
    struct recent *recent = recent_create(RECENT_SAMPLES, err);
    for (size_t i = 0; recent && i < count; i++) {
        if (recent_track(recent, models[i]->settings->rows, err) ||
            (models[i]->served && recent_track(recent, models[i]->served->rows, err))) {
            recent_free(recent);
            return NULL;
        }
    }
    return recent;
}

int recall_fill(struct recent *recent, struct store *store, uint64_t *jumps, struct error *err)
{
    const struct timeline now = clock_timeline();
    const struct sample_source source = store_reader_source(store_reader(store));
    *jumps = now.jumps;
    return recent_fill(recent, &source, now.time, err);
}

static int run(struct store_job *job, struct store *store, struct error *err)
{
    struct refill *refill = (struct refill *)job;
    return recall_fill(refill->recent, store, &refill->recall.jumps, err);
}

static void end(struct store_job *job, const struct error *failure)
{
    struct refill *refill = (struct refill *)job;
    struct daemon *daemon = refill->daemon;
    struct recent *unused = refill->recent;
    if (!failure && refill->recall.reloads == daemon->recall.reloads) {
        unused = daemon->recent;
        daemon->recent = refill->recent;
        daemon->recall = refill->recall;
        recent_apply(daemon->recent, &daemon->sources.intake.pending, clock_wall());
    }
    daemon->recall.is_refilling = false;
    recent_free(unused);
    free(refill);
}

static void start_refill(struct daemon *daemon)
{
    struct error err;
    struct refill *refill = malloc(sizeof *refill);
    struct recent *recent = recall_plan(daemon->models, daemon->settings->model_count, &err);
    if (!refill || !recent) {
        free(refill);
        recent_free(recent);
        return;
    }
    *refill = (struct refill){{.run = run, .done = end}, daemon, recent, daemon->recall};
    daemon->recall.is_refilling = true;
    catalog_mark_ahead(&daemon->catalog, time_add(clock_wall(), RECENT_AHEAD));
    intake_flush(&daemon->sources.intake);
    writer_submit(daemon->writer, &refill->job);
}

struct recent *recall_recent(struct daemon *daemon, const struct timeline *now)
{
    if (daemon->recall.jumps == now->jumps)
        return daemon->recent;
    if (!daemon->recall.is_refilling && !daemon->stopping)
        start_refill(daemon);
    return NULL;
}
