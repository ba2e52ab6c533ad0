#include "model/model_stats.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <jansson.h>

#include "base/times.h"
#include "model/score.h"

/* Errors are measured on rows that the model has not learned, and averaged over rounds with
 * exponential forgetting. The interval is split-conformal: of n such errors, the one of rank
 * (n + 1) * coverage bounds the next as often as asked. */

/* Old evidence counts for at most this many times the new, or else for this part of the window. */
#define REMEMBERED_ROUNDS 4
#define REMEMBERED_WINDOW 0.15

#define FEWEST_FOR_A_QUANTILE 20
#define WILD_FACTOR 20
#define SLIGHT_PART 0.02

/* A model that is never wrong, as on a constant, still needs a scale for its errors. */
#define LEAST_RELATIVE_ERROR 1e-7
#define LEAST_ERROR 1e-30

static struct model_stats *allocate(size_t targets, struct error *err)
{
    struct model_stats *stats = calloc(1, sizeof *stats + targets * sizeof stats->targets[0]);
    if (stats)
        stats->target_count = targets;
    else
        error_no_memory(err);
    return stats;
}

static void find_usual_class(struct target_stats *target, const struct dataset *dataset)
{
    target->usual_error = 1;
    for (size_t o = 0; o < dataset->outputs; o++) {
        const double wrong = fmax(1 - score_mean_label(dataset, o), 0);
        if (wrong < target->usual_error) {
            target->usual = (double)o;
            target->usual_error = wrong;
            target->resolution = wrong > 0;
        }
    }
}

static void find_usual_value(struct target_stats *target, const struct dataset *dataset,
                             size_t output)
{
    target->usual = score_mean_label(dataset, output);
    target->usual_error = target->resolution = 0;
    for (size_t row = 0; row < dataset->count; row++) {
        const double label = score_label(dataset, row, output);
        const double change = row ? fabs(label - score_label(dataset, row - 1, output)) : 0;
        target->usual_error += fabs(label - target->usual) / (double)dataset->count;
        if (change > 0 && isfinite(change) &&
            (target->resolution == 0 || change < target->resolution))
            target->resolution = change;
    }
}

struct model_stats *model_stats_create(const struct dataset *dataset, double coverage,
                                       const struct model_stats *before, struct error *err)
{
    struct model_stats *stats = allocate(score_targets(dataset), err);
    if (!stats)
        return NULL;
    if (before)
        memcpy(stats, before, sizeof *stats + stats->target_count * sizeof stats->targets[0]);
    stats->through = dataset->times[dataset->count - 1];
    stats->rows = (int64_t)dataset->count;
    stats->rounds++;
    stats->coverage = coverage;
    for (size_t t = 0; t < stats->target_count; t++) {
        if (output_types[dataset->output_kind].is_categorical)
            find_usual_class(&stats->targets[t], dataset);
        else
            find_usual_value(&stats->targets[t], dataset, t);
    }
    return stats;
}

void model_stats_age(struct model_stats *stats, size_t new_rows)
{
    const double most =
        fmax(REMEMBERED_ROUNDS * (double)new_rows, REMEMBERED_WINDOW * (double)stats->rows);
    stats->blend.rows = fmin(stats->blend.rows, most);
    stats->error_rows = fmin(stats->error_rows, most);
}

/* The width is kept as a multiple of the error, so that it follows even a single new label.
 * `sizes` are the absolute errors, and `part` is how much they count beside the old ones. */
static void take_in(struct target_stats *target, double *sizes, size_t count, double coverage,
                    double part)
{
    const double least =
        LEAST_RELATIVE_ERROR * target->usual_error + 1e-14 * fabs(target->usual) + LEAST_ERROR;
    double mean = 0;
    for (size_t i = 0; i < count; i++)
        mean += (sizes[i] = fmax(sizes[i], least)) / (double)count;
    score_sort(sizes, count);
    /* The rank that a next error stays within as often as asked, however few there are. */
    const size_t rank = (size_t)fmin(ceil((double)(count + 1) * coverage), (double)count);
    const double found = sizes[rank - 1] / mean;
    double multiple = part < 1 ? target->width / target->error : found;
    if (count >= FEWEST_FOR_A_QUANTILE)
        multiple += part * (found - multiple);
    target->error += part * (mean - target->error);
    target->width = multiple * target->error;
}

int model_stats_score(struct model_stats *stats, const struct tanhd_model *model,
                      const struct dataset *rows, struct error *err)
{
    if (rows->count == 0)
        return 0;
    double *errors = score_errors(model, rows, err);
    double *sizes = errors ? calloc(rows->count, sizeof *sizes) : NULL;
    stats->error_rows += (double)rows->count;
    for (size_t t = 0; sizes && t < stats->target_count; t++) {
        for (size_t row = 0; row < rows->count; row++)
            sizes[row] = fabs(errors[row * stats->target_count + t]);
        take_in(&stats->targets[t], sizes, rows->count, stats->coverage,
                (double)rows->count / stats->error_rows);
        if (output_types[rows->output_kind].is_categorical)
            stats->targets[t].width = 0;
    }
    const int result = sizes ? 0 : error_no_memory(err);
    free(errors);
    free(sizes);
    return result;
}

double model_stats_wild_error(const struct target_stats *target)
{
    return WILD_FACTOR *
           fmax(fmax(target->usual_error, target->error), model_stats_slight_error(target));
}

double model_stats_slight_error(const struct target_stats *target)
{
    return SLIGHT_PART *
           (target->resolution > 0 ? target->usual_error : fmax(fabs(target->usual), 1));
}

char *model_stats_to_json(const struct model_stats *stats, struct error *err)
{
    json_t *targets = json_array(), *presets = json_object();
    for (const struct target_stats *each = stats->targets;
         each < stats->targets + stats->target_count; each++)
        json_array_append_new(targets,
                              json_pack("{s:f, s:f, s:f, s:f, s:f}", "error", each->error, "width",
                                        each->width, "usual", each->usual, "usual_error",
                                        each->usual_error, "resolution", each->resolution));
    for (size_t k = 0; k < PRESETS; k++)
        json_object_set_new(presets, member_presets[k].name, json_real(stats->blend.errors[k]));
    char through[TIME_TEXT_SIZE];
    json_t *object = json_pack(
        "{s:s, s:I, s:I, s:f, s:f, s:o, s:f, s:o}", "through", time_format(stats->through, through),
        "rows", (json_int_t)stats->rows, "rounds", (json_int_t)stats->rounds, "coverage",
        stats->coverage, "error_rows", stats->error_rows, "targets", targets, "kind_rows",
        stats->blend.rows, "kinds", presets);
    char *text = object ? json_dumps(object, JSON_COMPACT) : NULL;
    json_decref(object);
    if (!text)
        error_no_memory(err);
    return text;
}

static bool read_target(json_t *object, struct target_stats *target)
{
    return json_unpack(object, "{s:F, s:F, s:F, s:F, s:F}", "error", &target->error, "width",
                       &target->width, "usual", &target->usual, "usual_error", &target->usual_error,
                       "resolution", &target->resolution) == 0 &&
           target->error > 0 && target->width >= 0 && target->usual_error >= 0;
}

static bool read_stats(json_t *object, struct model_stats *stats)
{
    const char *through;
    json_int_t rows, rounds;
    json_t *targets, *presets;
    struct error ignored;
    if (json_unpack(object, "{s:s, s:I, s:I, s:F, s:F, s:o, s:F, s:o}", "through", &through, "rows",
                    &rows, "rounds", &rounds, "coverage", &stats->coverage, "error_rows",
                    &stats->error_rows, "targets", &targets, "kind_rows", &stats->blend.rows,
                    "kinds", &presets) != 0 ||
        time_parse(through, &stats->through, &ignored) != 0)
        return false;
    stats->rows = rows;
    stats->rounds = rounds;
    bool valid = rows > 0 && rows <= INT32_MAX && rounds > 0 && rounds <= INT64_MAX / 2 &&
                 stats->coverage > 0 && stats->coverage < 1 && stats->error_rows >= 0 &&
                 stats->blend.rows >= 0;
    for (size_t k = 0; k < PRESETS; k++)
        stats->blend.errors[k] =
            fabs(json_number_value(json_object_get(presets, member_presets[k].name)));
    for (size_t t = 0; valid && t < stats->target_count; t++)
        valid = read_target(json_array_get(targets, t), &stats->targets[t]);
    return valid;
}

struct model_stats *model_stats_from_json(const char *text, struct error *err)
{
    json_t *object = text ? json_loads(text, 0, NULL) : NULL;
    struct model_stats *stats = allocate(json_array_size(json_object_get(object, "targets")), err);
    if (stats && !read_stats(object, stats)) {
        error_set(err, ERROR_BAD_REQUEST,
                  "it has no valid \"card\" in its metadata; make it with \"tanhctl fit\"");
        free(stats);
        stats = NULL;
    }
    json_decref(object);
    return stats;
}
