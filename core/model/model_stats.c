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

/* New errors belie old evidence if they are this many times as large or, after a bad spell, half as
 * large. For classes they must also differ by this share. The old then counts for a small part of
 * the new. */
#define BELYING_FACTOR 3
#define BELYING_SHARE 0.15
#define BELIED_PART 0.02

/* The typical error remembers this part of the window, and takes in at most twice itself. */
#define TYPICAL_WINDOW 0.5

#define RESTING_BAND 0.25 /* Of the labels' mean absolute deviation. */

#define FEWEST_FOR_A_QUANTILE 20
#define WILD_FACTOR 20
#define GROSS_FACTOR 3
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

static double least_error(const struct target_stats *target)
{
    return LEAST_RELATIVE_ERROR * target->usual_error + 1e-14 * fabs(target->usual) + LEAST_ERROR;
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

/* The most of these labels, which are in order, that lie within one band. */
static size_t most_in_band(const double *labels, size_t count, double band)
{
    size_t most = 0;
    for (size_t low = 0, high = 0; high < count; high++) {
        while (labels[high] - labels[low] > band)
            low++;
        most = high - low + 1 > most ? high - low + 1 : most;
    }
    return most;
}

int64_t model_stats_count_varied(const struct model_stats *stats, const struct dataset *dataset,
                                 struct error *err)
{
    double *labels = calloc(dataset->count + 1, sizeof *labels);
    if (!labels)
        return error_no_memory(err);
    size_t resting = dataset->count;
    for (size_t t = 0; t < stats->target_count; t++) {
        for (size_t row = 0; row < dataset->count; row++)
            labels[row] = score_label(dataset, row, t);
        score_sort(labels, dataset->count);
        const size_t most =
            most_in_band(labels, dataset->count, RESTING_BAND * stats->targets[t].usual_error);
        resting = most < resting ? most : resting;
    }
    free(labels);
    return (int64_t)(dataset->count - resting);
}

/* Whether a mean error shows that a bad spell has begun or ended. */
static bool belies(const struct target_stats *target, double error, bool is_share)
{
    const double margin = is_share ? BELYING_SHARE : model_stats_slight_error(target);
    if (error > BELYING_FACTOR * fmax(target->error, target->typical_error) + margin)
        return true;
    return target->error > fmax(2 * error, 1.5 * target->typical_error) + margin;
}

int model_stats_age(struct model_stats *stats, const struct tanhd_model *model,
                    const struct dataset *later, size_t new_rows, struct error *err)
{
    double *errors = score_errors(model, later, err);
    if (!errors)
        return -1;
    const double count = (double)later->count;
    const bool is_share = output_types[later->output_kind].is_categorical;
    double most =
        fmax(REMEMBERED_ROUNDS * (double)new_rows, REMEMBERED_WINDOW * (double)stats->rows);
    for (size_t t = 0; later->count > 0 && t < stats->target_count; t++) {
        struct target_stats *target = &stats->targets[t];
        double error = 0;
        for (size_t row = 0; row < later->count; row++)
            error += fabs(errors[row * stats->target_count + t]) / count;
        if (later->count >= FEWEST_FOR_A_QUANTILE && belies(target, error, is_share))
            most = BELIED_PART * count;

        const double typical = target->typical_error;
        const double highest = 2 * typical + (is_share ? SLIGHT_PART : 0);
        const double part = fmin(count / (TYPICAL_WINDOW * (double)stats->rows), 1);
        target->typical_error += part * (fmax(typical / 2, fmin(error, highest)) - typical);
        target->typical_error = fmax(target->typical_error, least_error(target));
    }
    free(errors);
    stats->blend.rows = fmin(stats->blend.rows, most);
    stats->error_rows = fmin(stats->error_rows, most);
    return 0;
}

/* The width is kept as a multiple of the error, so that it follows even a single new label.
 * `sizes` are the absolute errors, and `part` is how much they count beside the old ones. */
static void take_in(struct target_stats *target, double *sizes, size_t count, double coverage,
                    double part)
{
    const double least = least_error(target);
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
    if (target->typical_error == 0)
        target->typical_error = target->error;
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

double model_stats_gross_error(const struct target_stats *target)
{
    return model_stats_wild_error(target) * GROSS_FACTOR / WILD_FACTOR;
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
                              json_pack("{s:f, s:f, s:f, s:f, s:f, s:f}", "error", each->error,
                                        "typical_error", each->typical_error, "width", each->width,
                                        "usual", each->usual, "usual_error", each->usual_error,
                                        "resolution", each->resolution));
    for (size_t k = 0; k < PRESETS; k++)
        json_object_set_new(presets, member_presets[k].name, json_real(stats->blend.errors[k]));
    char through[TIME_TEXT_SIZE];
    json_t *object = json_pack(
        "{s:s, s:I, s:I, s:f, s:f, s:o, s:f, s:o, s:I, s:I, s:b, s:o}", "through",
        time_format(stats->through, through), "rows", (json_int_t)stats->rows, "rounds",
        (json_int_t)stats->rounds, "coverage", stats->coverage, "error_rows", stats->error_rows,
        "targets", targets, "kind_rows", stats->blend.rows, "kinds", presets, "varied_rows",
        (json_int_t)stats->varied_rows, "doubted_rows", (json_int_t)stats->doubted_rows,
        "made_up_rounds", stats->made_up_rounds, "evidence", evidence_to_json(&stats->evidence));
    char *text = object ? json_dumps(object, JSON_COMPACT) : NULL;
    json_decref(object);
    if (!text)
        error_no_memory(err);
    return text;
}

static bool read_target(json_t *object, struct target_stats *target)
{
    if (json_unpack(object, "{s:F, s:F, s:F, s:F, s:F}", "error", &target->error, "width",
                    &target->width, "usual", &target->usual, "usual_error", &target->usual_error,
                    "resolution", &target->resolution) != 0)
        return false;
    const double typical = json_number_value(json_object_get(object, "typical_error"));
    target->typical_error = typical > 0 ? typical : target->error;
    return target->error > 0 && target->width >= 0 && target->usual_error >= 0;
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
    stats->varied_rows = json_integer_value(json_object_get(object, "varied_rows"));
    stats->doubted_rows = json_integer_value(json_object_get(object, "doubted_rows"));
    stats->made_up_rounds = json_is_true(json_object_get(object, "made_up_rounds"));
    evidence_from_json(&stats->evidence, json_object_get(object, "evidence"));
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
