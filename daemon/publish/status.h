/* The state of the daemon at one time: what the `status` reply, the page and the metrics are made
 * from. snapshot_builder.h fills it in. It owns all that it points to, so any thread may have it.
 */
#ifndef PUBLISH_STATUS_H
#define PUBLISH_STATUS_H

#include "base/units.h"
#include "models/known_inputs.h"
#include "models/prediction.h"
#include "models/waiting.h"
#include "protocol/json_writer.h"
#include "publish/fleet_summary.h"
#include "publish/journal.h"
#include "publish/latency.h"
#include "publish/page_range.h"
#include "sources/source.h"
#include "sources/waveform_worker.h"
#include "store/lost_blocks.h"
#include "store/record_batch.h"

/* Times here are by the wall clock, or this. An error that has not happened has ERROR_NONE. */
#define STATUS_NO_TIME INT64_MIN

#define STATUS_PAGE_CHANNELS 50

struct store_status {
    char *state, *folder; /* As struct samples has them. */
    int64_t bytes, max_size, disk_free;
    int64_t held, lost, pruned, expired; /* Samples. */
    int64_t lost_records;
    struct error failure; /* While samples are being refused. */

    char *damaged_folder; /* NULL unless a database has been set aside. */
    int64_t salvaged;
    bool is_salvaging;

    const char *advice; /* Static, or NULL. */
    int64_t rescues;
    struct lost_block lost_blocks[LOST_BLOCKS_KEPT];
    size_t lost_block_count, new_lost_blocks; /* The last so many were found in this run. */
};

struct model_status {
    char name[NAME_SIZE];
    int64_t step;
    bool outdated, pinned, paused, training, drifting, no_better, is_losing_rows;
    struct waiting waiting;
    int64_t open_mark, open_mark_from; /* One that keeps it from learning now, or 0. */
    char delay[NAME_SIZE + 256];       /* As pace_describe() has it. */
    char *shortfall;                   /* As known_inputs_describe_shortfall() has it, or NULL. */
    int64_t next_round_at;
    struct round_report last_round; /* Its cause is empty if there is none. */
    struct journal journal;

    /* A monitor has no targets, and so no skills, labels or prediction. */
    bool is_monitor;
    struct monitor_status monitor;
    bool is_silent;    /* As monitor_summary.h has it. */
    bool cannot_score; /* Its last job failed. */
    double sensitivity;
    char *mismatch; /* What is wrong with its patterns, to follow its name; or NULL. */

    struct fleet_status peers;

    /* As model_predictor() has it. If there is none, the rest is all zero. */
    struct model_version *version;
    int64_t trained_at; /* But for this, which is then STATUS_NO_TIME. */
    struct fitted_parameters parameters;
    struct target_skill *skills; /* For each of its targets. */
    size_t target_count;
    int64_t *known_until; /* For each of its known inputs: the time of the furthest sample. */
    double *measured;     /* For each target: its label of the time `newest_label`, or NaN. */
    struct diagnosis diagnosis;
    int64_t newest_label; /* Of a row that has been evaluated, or STATUS_NO_TIME. */

    /* Of the present. It has neither if only the store has the samples. */
    struct prediction *prediction;
    struct error prediction_failure;
    bool is_predicting; /* It has been deferred to status_finish(). */
};

struct channel_status {
    char name[NAME_SIZE];
    int64_t count;
    struct sample newest; /* If it has any. */
};

/* What only the page shows. */
struct page_status {
    const struct model_status *only; /* The model whose own page it is, or NULL. */
    struct channel_status *channels; /* One page of that model's, or of all. */
    size_t channel_count;
    size_t number, pages; /* The first is 0. */
    struct page_range range;
    struct waveform_view *waveforms; /* Those whose features that model reads, or all. */
    size_t waveform_count;
    struct record_batch unstored; /* Records that the store may not have yet. */
};

struct status {
    int64_t time;
    bool is_clock_trusted;
    char clock_doubt[256]; /* Or empty. */
    int64_t samples, channels;
    struct store_status store;
    struct source_status *sources;
    size_t source_count;
    struct runner_reasons failed_backends;
    int64_t gpu_retry_at;
    struct error reload_failure;
    unsigned limits_reached; /* As limits_recently_reached() gives them. */
    struct latency_totals predict_latency;
    struct page_status page;

    size_t model_count;
    struct model_status models[];
};

void status_free(struct status *status); /* Accepts NULL. */

/* Makes the predictions that would have held the loop up. Call it before the status is read: off
 * the loop, unless none of its models `is_predicting`. */
void status_finish(struct status *status);

/* Adds the fields of the reply to an open object, but for those of problems_write(). */
void status_write(struct json_writer *writer, const struct status *status);

/* How a time stands to the status's own, for people: "3.5m ago", "in 2h", or a dash for
 * STATUS_NO_TIME. Returns `text`. */
#define STATUS_AGE_SIZE (UNITS_TEXT_SIZE + 8)
const char *status_format_age(const struct status *status, int64_t time,
                              char text[STATUS_AGE_SIZE]);

/* An idle model counts as one that can, since nothing is wrong with it. A monitor can unless it is
 * learning or silent. */
bool model_status_can_predict(const struct model_status *model);
bool model_status_is_idle(const struct model_status *model);
bool model_status_is_borrowed(
    const struct model_status *model); /* It has only its peers' models. */

/* A monitor's state in a word, which may also be "learning" or "silent". */
const char *model_status_state(const struct model_status *model);

/* The comparison that counts for a target: the live one once that has a verdict, and until then
 * the one on held-back rows. */
const struct skill *model_status_skill(const struct model_status *model, size_t target);

/* What trained the serving version, or NULL. */
const struct runner_result *model_status_backend(const struct model_status *model);

/* The back ends that its last round did without or, if that never came to training, those that the
 * serving version's did. Never NULL. */
const struct runner_reasons *model_status_passed_over(const struct model_status *model);

#endif
