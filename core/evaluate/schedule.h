/* When a model's next round is due. It reads no clock: times are nanoseconds on the caller's, which
 * must never step.
 *
 * The first round comes at `min_rows`. Later ones need new labels, and come every `retrain_every`,
 * or sooner: when an import ends, when the rows have doubled, or on drift. After a round that gave
 * no model the schedule backs off, twice as long each time.
 *
 * Only building the rows tells how many there are, and that is the trainer's work. So the schedule
 * goes by a cheap upper bound, and a round that it asks for may turn out to be a mere *look*, which
 * counts the rows and finds too few. */
#ifndef EVALUATE_SCHEDULE_H
#define EVALUATE_SCHEDULE_H

#include <stdbool.h>
#include <stdint.h>

#include "evaluate/eval_snapshot.h"
#include "features/feature_spec.h"

#define SCHEDULE_NEVER INT64_MAX

struct schedule_rules {
    int64_t min_rows;
    int64_t most_rows;     /* That the window holds. */
    int64_t retrain_every; /* With SCHEDULE_NEVER, there is only the first round. */
    bool retrains_on_drift;
};

/* A model's samples at one moment. */
struct schedule_data {
    int64_t labels;         /* No more rows than this have a label. */
    int64_t label_revision; /* Changes when a label does. */
    int64_t revision;       /* Changes when a label or an input does. */
    bool open;              /* The newest label's step has not ended, so it makes no row yet. */
    int64_t closes_at;      /* When it ends. */
    bool drifting;          /* The serving version's error has risen for good. */

    /* With a condition or a formula as target, samples may come for months and make no row. The
     * evaluator then tells what is new: the label's time of the newest row that the serving version
     * has not learned, or INT64_MIN. */
    bool goes_by_rows;
    int64_t newest_row;
};

/* What there is of one channel, under all of its names. A formula has no more than the rarest
 * channel beneath it. */
struct channel_stock {
    int64_t count;       /* Of samples, or of the steps that have any. */
    int64_t revision;    /* Changes when a sample does. */
    int64_t first, last; /* Their times. */
};

typedef struct channel_stock (*stock_reader)(const void *context,
                                             const struct feature_source *source);

/* Sums up a model's channels, but not what its evaluator knows. Steps up to the samples' time
 * `ended` are over, and that is `now` on the schedule's clock. */
struct schedule_data schedule_survey(const struct feature_spec *spec, stock_reader read,
                                     const void *context, int64_t ended, int64_t now);

/* The same for a monitor, whose rows count as its labels. The caller sets `newest_row`. */
struct schedule_data schedule_survey_monitor(const struct channel_stock *watched, int64_t step,
                                             int64_t ended, int64_t now);

/* Adds what the evaluator knows. `snapshot` may be NULL. */
void schedule_add_evaluation(struct schedule_data *data, const struct eval_snapshot *snapshot,
                             const struct model_bundle *serving);

/* Start from {0}. */
struct schedule {
    bool has_model; /* One that suits the configuration. */
    struct schedule_data learned;
    int64_t learned_rows;
    int64_t last_round;
    int64_t doubles_at;  /* The labels at which the rows may have doubled. */
    int64_t drift_delay; /* The least time from the last round to one for drift. */

    bool has_looked; /* `seen` is what the last round saw, and it did not fail. */
    struct schedule_data seen;
    int64_t seen_rows;

    bool import_ended;
    int64_t delay, not_before; /* The rest after a round that gave no model. */
};

enum schedule_cause {
    SCHEDULE_NEEDS_ROWS,   /* Never, until samples come. */
    SCHEDULE_NEEDS_LABELS, /* Likewise. */
    SCHEDULE_FROZEN,       /* Never, as the rules say. */
    SCHEDULE_FIRST,
    SCHEDULE_IMPORT,
    SCHEDULE_DOUBLED,
    SCHEDULE_DRIFT,
    SCHEDULE_REGULAR,
    SCHEDULE_ASKED, /* For the caller's own rounds. */
};

/* As `history` spells it. */
const char *schedule_cause_name(enum schedule_cause cause);

struct schedule_plan {
    enum schedule_cause cause;
    int64_t at;         /* May be past, or SCHEDULE_NEVER. */
    int64_t least_rows; /* Train only on finding this many. */
};

struct schedule_plan schedule_plan(const struct schedule *schedule,
                                   const struct schedule_rules *rules,
                                   const struct schedule_data *data, int64_t now);

/* A round starts, planned or asked for. One of the next two calls ends it. */
void schedule_started(struct schedule *schedule, const struct schedule_data *data);
/* It found so many rows, and trained if they were enough for the plan. A refusal counts as a
 * failure only if it leaves the model with no version. */
void schedule_ended(struct schedule *schedule, const struct schedule_plan *plan, int64_t rows,
                    bool has_version, int64_t now);
void schedule_failed(struct schedule *schedule, const struct schedule_plan *plan, int64_t now);

/* Starts anew from a version that learned so many rows of `data`, in a round that ended at `then`.
 */
void schedule_resume(struct schedule *schedule, const struct schedule_data *data, int64_t rows,
                     int64_t then);

/* Rows have been erased, marked or unmarked, which calls for a round as an import does. */
void schedule_rows_changed(struct schedule *schedule);
void schedule_import_ended(struct schedule *schedule, const struct schedule_data *data);

#endif
