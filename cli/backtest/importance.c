#include "backtest/importance.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model/score.h"

#define MOST_DONORS 512

/* So many labelled rows are all probed. After them the nth is probed by a chance of SURE_ROWS / n,
 * and counts for the inverse of that, so every part of the backtest has its due weight. */
#define SURE_ROWS 2000

#define MOST_INPUTS_PER_ROW 32 /* More than these take turns. */

struct input {
    char name[NAME_SIZE + sizeof " (target_lags)"];
    size_t first, width; /* Its features. */
};

struct rise {
    double sum, weight;
};

struct importance {
    const struct feature_spec *rows;
    size_t features;
    struct input *inputs;
    size_t input_count, next_input;
    struct rise *rises; /* [inputs][targets] */

    double *donors; /* [donor_count][features] */
    size_t donor_count;
    double *row, *outputs; /* With one input swapped. */
    double labelled;
    unsigned short random[3];
};

/* `alone` is the recipe with no other source of features. */
static void add_input(struct importance *importance, const struct feature_spec *alone,
                      const char *name, const char *suffix)
{
    const size_t width = feature_spec_features(alone);
    if (width == 0)
        return;
    struct input *input = &importance->inputs[importance->input_count++];
    snprintf(input->name, sizeof input->name, "%s%s", name, suffix);
    input->first = importance->features;
    input->width = width;
    importance->features += width;
}

static void list_inputs(struct importance *importance)
{
    const struct feature_spec *rows = importance->rows;
    struct feature_spec alone = *rows;
    alone.input_count = 1;
    alone.target_count = alone.calendar = 0;
    for (size_t i = 0; i < rows->input_count; i++) {
        alone.inputs = &rows->inputs[i];
        add_input(importance, &alone, alone.inputs->name, "");
    }
    alone.input_count = 0;
    alone.target_count = 1;
    for (size_t t = 0; t < rows->target_count; t++) {
        alone.targets = &rows->targets[t];
        add_input(importance, &alone, alone.targets->name,
                  rows->is_dynamic ? " (history)" : " (target_lags)");
    }
    alone.target_count = 0;
    for (unsigned cycle = 0; cycle < ROW_CYCLES; cycle++) {
        alone.calendar = rows->calendar & 1U << cycle;
        add_input(importance, &alone, row_cycle_names[cycle], " (calendar)");
    }
}

struct importance *importance_create(const struct feature_spec *rows, struct error *err)
{
    struct importance *importance = malloc(sizeof *importance);
    if (importance) {
        const size_t features = feature_spec_features(rows);
        const size_t most_inputs = rows->input_count + rows->target_count + ROW_CYCLES;
        *importance = (struct importance){
            .rows = rows,
            .inputs = calloc(most_inputs, sizeof(struct input)),
            .rises = calloc(most_inputs * rows->target_count, sizeof(struct rise)),
            .donors = calloc(MOST_DONORS * features, sizeof(double)),
            .row = calloc(features, sizeof(double)),
            .outputs = calloc(feature_spec_labels(rows), sizeof(double)),
            .random = {1, 2, 3},
        };
    }
    if (!importance || !importance->inputs || !importance->rises || !importance->donors ||
        !importance->row || !importance->outputs) {
        importance_free(importance);
        error_no_memory(err);
        return NULL;
    }
    list_inputs(importance);
    return importance;
}

void importance_free(struct importance *importance)
{
    if (!importance)
        return;
    free(importance->inputs);
    free(importance->rises);
    free(importance->donors);
    free(importance->row);
    free(importance->outputs);
    free(importance);
}

static size_t random_below(struct importance *importance, size_t count)
{
    return (size_t)(erand48(importance->random) * (double)count);
}

void importance_take_donors(struct importance *importance, const struct dataset *learned)
{
    const size_t features = importance->features;
    const size_t count = learned->count < MOST_DONORS ? learned->count : MOST_DONORS;
    for (size_t i = 0; i < count; i++) {
        /* One from each stretch, but not at even steps, which could fall in with a daily cycle. */
        const size_t first = i * learned->count / count, end = (i + 1) * learned->count / count;
        const size_t row = first + random_below(importance, end - first);
        memcpy(importance->donors + i * features, learned->features + row * features,
               features * sizeof(double));
    }
    importance->donor_count = count;
}

/* A number keeps the correction that it had. */
static double rise_in_error(const struct importance *importance, const double *outputs,
                            const struct outcome *outcome, size_t target)
{
    const bool classes = feature_spec_classifies(importance->rows);
    const double swapped =
        classes
            ? (double)score_likeliest(importance->outputs, feature_spec_labels(importance->rows))
            : outcome->predicted + (importance->outputs[target] - outputs[target]);
    return outcome_error(outcome, swapped, classes) -
           outcome_error(outcome, outcome->predicted, classes);
}

static void predict_with_swap(struct importance *importance, struct tanhd_predictor *predictor,
                              const double *features, const struct input *input)
{
    const double *donor = importance->donors +
                          random_below(importance, importance->donor_count) * importance->features;
    memcpy(importance->row, features, importance->features * sizeof(double));
    memcpy(importance->row + input->first, donor + input->first, input->width * sizeof(double));
    tanhd_predict(predictor, importance->row, importance->outputs);
}

void importance_probe(struct importance *importance, struct tanhd_predictor *predictor,
                      const double *features, const double *outputs, const struct outcome *outcomes)
{
    const size_t targets = importance->rows->target_count;
    bool has_label = false;
    for (size_t t = 0; t < targets; t++)
        has_label = has_label || !isnan(outcomes[t].actual);
    if (!has_label)
        return;
    const double weight = fmax(1, ++importance->labelled / SURE_ROWS);
    if (erand48(importance->random) * weight >= 1)
        return;
    for (size_t turn = 0; turn < importance->input_count && turn < MOST_INPUTS_PER_ROW; turn++) {
        const size_t input = importance->next_input++ % importance->input_count;
        predict_with_swap(importance, predictor, features, &importance->inputs[input]);
        for (size_t t = 0; t < targets; t++) {
            if (isnan(outcomes[t].actual))
                continue;
            struct rise *rise = &importance->rises[input * targets + t];
            rise->sum += weight * rise_in_error(importance, outputs, &outcomes[t], t);
            rise->weight += weight;
        }
    }
}

size_t importance_inputs(const struct importance *importance)
{
    return importance->input_count;
}

const char *importance_name(const struct importance *importance, size_t input)
{
    return importance->inputs[input].name;
}

double importance_rise(const struct importance *importance, size_t input, size_t target)
{
    const struct rise *rise = &importance->rises[input * importance->rows->target_count + target];
    return rise->weight > 0 ? rise->sum / rise->weight : NAN;
}
