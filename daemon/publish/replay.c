#include "publish/replay.h"

#include <math.h>
#include <stdlib.h>

#include "base/times.h"
#include "evaluate/error_tracker.h"
#include "features/live_row.h"
#include "model/score.h"

#define SEED_ROWS 64
#define MOST_UNLABELLED 120

struct player {
    struct replay *replay;
    const struct dataset *rows;
    const struct feature_spec *spec;
    const struct material_version *version; /* The one at work. */
    struct tanhd_predictor *predictor;
    struct error_tracker *tracker;

    /* Of the row at hand. All but the first have a value for each target. */
    double *outputs, *labels, *errors, *unknown;
    struct correction *correction;
};

static int use_version(struct player *player, const struct material_version *version,
                       struct error *err)
{
    struct tanhd_error cause;
    tanhd_predictor_free(player->predictor);
    player->version = version;
    player->predictor = tanhd_predictor_create(version->bundle->model, &cause);
    return player->predictor ? 0 : error_from_engine(err, ERROR_SYSTEM, &cause);
}

/* A value, or the index of a class. */
static double output_of(const struct player *player, size_t target)
{
    return player->rows->classes ? (double)score_likeliest(player->outputs, player->rows->outputs)
                                 : player->outputs[target];
}

static void predict_row(struct player *player, size_t row)
{
    const struct dataset *rows = player->rows;
    tanhd_predict(player->predictor, rows->features + row * rows->inputs, player->outputs);
    for (size_t t = 0; t < player->spec->target_count; t++) {
        const double label = player->labels[t] = score_label(rows, row, t);
        player->errors[t] =
            rows->classes ? label != output_of(player, t) : label - output_of(player, t);
        player->correction[t] = (struct correction){0, NAN};
    }
}

/* Leaves the advice that the row had. `events` may be NULL. */
static void follow_row(struct player *player, size_t row, json_t *events)
{
    const struct error_tracker_row taken = {
        .time = time_add(player->rows->times[row], player->spec->horizon),
        .labels = player->labels,
        .errors = player->errors,
        .present = player->unknown,
        .advised = player->correction,
    };
    const size_t before = json_array_size(events);
    error_tracker_add(player->tracker, player->version->bundle, NULL, &taken, events);
    for (size_t i = before; i < json_array_size(events); i++)
        json_object_set_new(json_array_get(events, i), "version",
                            json_integer(player->version->number));
}

/* As a follower does it: the rows that the version has learned seed its corrections, and it follows
 * any between those and `row`. */
static int take_over(struct player *player, size_t row, bool is_first, struct error *err)
{
    const struct model_bundle *bundle = player->version->bundle;
    size_t end = row;
    while (end > 0 && player->rows->times[end - 1] > bundle->stats->through)
        end--;
    const size_t first = end > SEED_ROWS ? end - SEED_ROWS : 0;
    const struct dataset seeds = dataset_slice(player->rows, first, end - first);
    double *errors = score_errors(bundle->model, &seeds, err);
    if (!errors)
        return -1;
    if (is_first || bundle->stats->rounds <= 1)
        error_tracker_init(player->tracker, bundle);
    error_tracker_hand_over(player->tracker, bundle, &seeds, errors);
    free(errors);
    for (; end < row; end++) {
        predict_row(player, end);
        follow_row(player, end, NULL);
    }
    return 0;
}

/* The newest label that was known when this row was predicted, or NaN. */
static double last_label(const struct player *player, size_t row, size_t target)
{
    const int64_t known = time_add(player->rows->times[row], -player->spec->horizon);
    while (row-- > 0)
        if (player->rows->times[row] <= known)
            return score_label(player->rows, row, target);
    return NAN;
}

/* Returns its outcomes, which have no label so far. */
static struct outcome *record(struct player *player, int64_t time)
{
    struct replay *replay = player->replay;
    struct outcome *outcomes = replay->outcomes + replay->count * player->spec->target_count;
    replay->times[replay->count++] = time_add(time, player->spec->horizon);
    for (size_t t = 0; t < player->spec->target_count; t++) {
        const struct correction correction =
            player->rows->classes ? (struct correction){0} : player->correction[t];
        const double value = output_of(player, t) + correction.correction;
        outcomes[t] = (struct outcome){
            .actual = NAN,
            .predicted = value,
            .low = value - correction.width,
            .high = value + correction.width,
            .usual = player->version->bundle->stats->targets[t].usual,
        };
    }
    return outcomes;
}

/* Moves on to the newest version that has not seen this time, if there is one. It takes over before
 * the labelled row `next`. */
static int choose_version(struct player *player, const struct material *material, int64_t time,
                          size_t next, bool *is_unseen, struct error *err)
{
    const struct material_version *version = material->versions;
    while (version <= player->version && !material_is_unseen(version->bundle, time))
        version++;
    if (version > player->version || (*is_unseen && version == player->version))
        return 0;
    const bool is_first = !*is_unseen;
    *is_unseen = true;
    if (is_first)
        player->replay->first_version = version->number;
    return use_version(player, version, err) ? -1 : take_over(player, next, is_first, err);
}

static int play_labelled(struct player *player, const struct material *material, struct error *err)
{
    struct replay *replay = player->replay;
    bool is_unseen = false;
    for (size_t row = 0; row < player->rows->count; row++) {
        if (choose_version(player, material, player->rows->times[row], row, &is_unseen, err))
            return -1;
        predict_row(player, row);
        if (is_unseen)
            follow_row(player, row, replay->events);
        replay->bundle += !is_unseen;
        struct outcome *outcomes = record(player, player->rows->times[row]);
        for (size_t t = 0; t < player->spec->target_count; t++) {
            outcomes[t].actual = player->labels[t];
            outcomes[t].last_label = last_label(player, row, t);
        }
    }
    replay->labelled = replay->count;
    return 0;
}

/* A forecast's future, and the time since a soft sensor's last label, by the serving version. */
static int play_unlabelled(struct player *player, const struct material *material,
                           struct ration *ration, int64_t now, struct error *err)
{
    const struct dataset *rows = player->rows;
    const struct model_bundle *serving = material->versions[0].bundle;
    const bool has_followed = player->replay->bundle < rows->count;
    if (!(has_followed && player->version == material->versions) &&
        (use_version(player, material->versions, err) ||
         take_over(player, rows->count, !has_followed, err)))
        return -1;
    struct live_row *row = live_row_create(player->spec, err);
    if (!row)
        return -1;
    const struct sample_source source = ration_source(ration);
    int64_t time = rows->times[rows->count - 1];
    for (size_t i = 0; i < MOST_UNLABELLED && ration->left > 0; i++) {
        time = time_add(time, player->replay->spacing);
        struct error missing;
        const double *features =
            time <= now ? live_row_build(row, &source, time, NULL, 0, &missing) : NULL;
        if (!features)
            continue;
        tanhd_predict(player->predictor, features, player->outputs);
        error_tracker_correction(player->tracker, serving, time_add(time, player->spec->horizon),
                                 player->correction);
        record(player, time);
    }
    live_row_free(row);
    return 0;
}

/* The median, which is a multiple of the step. */
static int64_t usual_spacing(const struct dataset *rows, int64_t step)
{
    double steps[MATERIAL_MOST_ROWS] = {1};
    for (size_t i = 1; i < rows->count; i++)
        steps[i - 1] = (double)time_add(rows->times[i], -rows->times[i - 1]) / (double)step;
    score_sort(steps, rows->count - 1);
    const double median = steps[rows->count > 1 ? (rows->count - 2) / 2 : 0];
    return step * (int64_t)fmin(median, (double)INT64_MAX / 4 / (double)step + 1);
}

static int allocate(struct player *player, const struct model_bundle *serving, struct error *err)
{
    struct replay *replay = player->replay;
    const size_t targets = player->spec->target_count, most = player->rows->count + MOST_UNLABELLED;
    replay->times = calloc(most, sizeof *replay->times);
    replay->outcomes = calloc(most * targets, sizeof *replay->outcomes);
    replay->events = json_array();
    player->tracker = malloc(error_tracker_size(serving));
    player->correction = calloc(targets, sizeof *player->correction);
    player->outputs = calloc(player->rows->outputs + 3 * targets, sizeof(double));
    if (!replay->times || !replay->outcomes || !player->tracker || !player->correction ||
        !player->outputs) {
        error_no_memory(err);
        return -1;
    }
    player->labels = player->outputs + player->rows->outputs;
    player->errors = player->labels + targets;
    player->unknown = player->errors + targets;
    for (size_t t = 0; t < targets; t++)
        player->unknown[t] = NAN;
    return 0;
}

int replay_run(struct replay *replay, const struct material *material, struct ration *ration,
               int64_t now, struct error *err)
{
    const struct model_bundle *serving = material->versions[0].bundle;
    const struct material_version *oldest = &material->versions[material->version_count - 1];
    *replay = (struct replay){.spacing = usual_spacing(&material->rows, serving->rows->step)};
    struct player player = {.replay = replay, .rows = &material->rows, .spec = serving->rows};
    const bool failed = allocate(&player, serving, err) || use_version(&player, oldest, err) ||
                        play_labelled(&player, material, err) ||
                        play_unlabelled(&player, material, ration, now, err);
    tanhd_predictor_free(player.predictor);
    free(player.tracker);
    free(player.correction);
    free(player.outputs);
    return failed ? -1 : 0;
}

void replay_free(struct replay *replay)
{
    free(replay->times);
    free(replay->outcomes);
    json_decref(replay->events);
}
