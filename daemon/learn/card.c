#include "learn/card.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <jansson.h>

#include "base/times.h"
#include "learn/score.h"

/* Old evidence counts for at most this many times the new, or else for this part of the window. */
#define REMEMBERED_ROUNDS 4
#define REMEMBERED_WINDOW 0.15

#define FEWEST_FOR_A_QUANTILE 20
#define WILD_FACTOR 20
#define SLIGHT_PART 0.02

/* A model that is never wrong, as on a constant, still needs a scale for its errors. */
#define LEAST_RELATIVE_ERROR 1e-7
#define LEAST_ERROR 1e-30

static struct card *allocate(size_t targets, struct error *err)
{
    struct card *card = calloc(1, sizeof *card + targets * sizeof card->targets[0]);
    if (card)
        card->target_count = targets;
    else
        error_no_memory(err);
    return card;
}

static void find_usual_class(struct card_target *target, const struct window *window)
{
    target->usual_error = 1;
    for (size_t o = 0; o < window->outputs; o++) {
        const double wrong = fmax(1 - score_mean_label(window, o), 0);
        if (wrong < target->usual_error) {
            target->usual = (double)o;
            target->usual_error = wrong;
            target->resolution = wrong > 0;
        }
    }
}

static void find_usual_value(struct card_target *target, const struct window *window, size_t output)
{
    target->usual = score_mean_label(window, output);
    target->usual_error = target->resolution = 0;
    for (size_t row = 0; row < window->count; row++) {
        const double label = score_label(window, row, output);
        const double change = row ? fabs(label - score_label(window, row - 1, output)) : 0;
        target->usual_error += fabs(label - target->usual) / (double)window->count;
        if (change > 0 && isfinite(change) &&
            (target->resolution == 0 || change < target->resolution))
            target->resolution = change;
    }
}

struct card *card_create(const struct window *window, double coverage, const struct card *before,
                         struct error *err)
{
    struct card *card = allocate(score_targets(window), err);
    if (!card)
        return NULL;
    if (before)
        memcpy(card, before, sizeof *card + card->target_count * sizeof card->targets[0]);
    card->through = window->times[window->count - 1];
    card->rows = (int64_t)window->count;
    card->rounds++;
    card->coverage = coverage;
    if (window->classes)
        find_usual_class(&card->targets[0], window);
    for (size_t t = 0; !window->classes && t < card->target_count; t++)
        find_usual_value(&card->targets[t], window, t);
    return card;
}

void card_age(struct card *card, size_t new_rows)
{
    const double most =
        fmax(REMEMBERED_ROUNDS * (double)new_rows, REMEMBERED_WINDOW * (double)card->rows);
    card->blend.rows = fmin(card->blend.rows, most);
    card->error_rows = fmin(card->error_rows, most);
}

/* The width is kept as a multiple of the error, so that it follows even a single new label.
 * `sizes` are the absolute errors, and `part` is how much they count beside the old ones. */
static void take_in(struct card_target *target, double *sizes, size_t count, double coverage,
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

int card_score(struct card *card, const struct tanhd_model *model, const struct window *rows,
               struct error *err)
{
    if (rows->count == 0)
        return 0;
    double *errors = score_errors(model, rows, err);
    double *sizes = errors ? calloc(rows->count, sizeof *sizes) : NULL;
    card->error_rows += (double)rows->count;
    for (size_t t = 0; sizes && t < card->target_count; t++) {
        for (size_t row = 0; row < rows->count; row++)
            sizes[row] = fabs(errors[row * card->target_count + t]);
        take_in(&card->targets[t], sizes, rows->count, card->coverage,
                (double)rows->count / card->error_rows);
        if (rows->classes)
            card->targets[t].width = 0;
    }
    const int result = sizes ? 0 : error_no_memory(err);
    free(errors);
    free(sizes);
    return result;
}

double card_wild_error(const struct card_target *target)
{
    return WILD_FACTOR * fmax(fmax(target->usual_error, target->error), card_slight_error(target));
}

double card_slight_error(const struct card_target *target)
{
    return SLIGHT_PART *
           (target->resolution > 0 ? target->usual_error : fmax(fabs(target->usual), 1));
}

char *card_to_json(const struct card *card, struct error *err)
{
    json_t *targets = json_array(), *kinds = json_object();
    for (const struct card_target *each = card->targets; each < card->targets + card->target_count;
         each++)
        json_array_append_new(targets,
                              json_pack("{s:f, s:f, s:f, s:f, s:f}", "error", each->error, "width",
                                        each->width, "usual", each->usual, "usual_error",
                                        each->usual_error, "resolution", each->resolution));
    for (size_t k = 0; k < KINDS; k++)
        json_object_set_new(kinds, population_kinds[k].name, json_real(card->blend.errors[k]));
    char through[TIME_TEXT_SIZE];
    json_t *object = json_pack("{s:s, s:I, s:I, s:f, s:f, s:o, s:f, s:o}", "through",
                               time_format(card->through, through), "rows", (json_int_t)card->rows,
                               "rounds", (json_int_t)card->rounds, "coverage", card->coverage,
                               "error_rows", card->error_rows, "targets", targets, "kind_rows",
                               card->blend.rows, "kinds", kinds);
    char *text = object ? json_dumps(object, JSON_COMPACT) : NULL;
    json_decref(object);
    if (!text)
        error_no_memory(err);
    return text;
}

static bool read_target(json_t *object, struct card_target *target)
{
    return json_unpack(object, "{s:F, s:F, s:F, s:F, s:F}", "error", &target->error, "width",
                       &target->width, "usual", &target->usual, "usual_error", &target->usual_error,
                       "resolution", &target->resolution) == 0 &&
           target->error > 0 && target->width >= 0 && target->usual_error >= 0;
}

static bool read_card(json_t *object, struct card *card)
{
    const char *through;
    json_int_t rows, rounds;
    json_t *targets, *kinds;
    struct error ignored;
    if (json_unpack(object, "{s:s, s:I, s:I, s:F, s:F, s:o, s:F, s:o}", "through", &through, "rows",
                    &rows, "rounds", &rounds, "coverage", &card->coverage, "error_rows",
                    &card->error_rows, "targets", &targets, "kind_rows", &card->blend.rows, "kinds",
                    &kinds) != 0 ||
        time_parse(through, &card->through, &ignored) != 0)
        return false;
    card->rows = rows;
    card->rounds = rounds;
    bool valid = rows > 0 && rows <= INT32_MAX && rounds > 0 && rounds <= INT64_MAX / 2 &&
                 card->coverage > 0 && card->coverage < 1 && card->error_rows >= 0 &&
                 card->blend.rows >= 0;
    for (size_t k = 0; k < KINDS; k++)
        card->blend.errors[k] =
            fabs(json_number_value(json_object_get(kinds, population_kinds[k].name)));
    for (size_t t = 0; valid && t < card->target_count; t++)
        valid = read_target(json_array_get(targets, t), &card->targets[t]);
    return valid;
}

struct card *card_from_json(const char *text, struct error *err)
{
    json_t *object = text ? json_loads(text, 0, NULL) : NULL;
    struct card *card = allocate(json_array_size(json_object_get(object, "targets")), err);
    if (card && !read_card(object, card)) {
        error_set(err, ERROR_BAD_REQUEST,
                  "it has no valid \"card\" in its metadata; make it with \"tanhctl fit\"");
        free(card);
        card = NULL;
    }
    json_decref(object);
    return card;
}
