#include "backtest/importance.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_DONORS 512

/* So many labelled rows are all probed. After them the nth is probed by a chance of SURE_ROWS / n,
 * and counts for the inverse of that, so every part of the backtest has its due weight. */
#define SURE_ROWS 2000

#define MOST_INPUTS_PER_ROW 32 /* More than these take turns. */

struct input {
    char name[NAME_SIZE + sizeof " (target_lags)"];
    const struct feature_source *source;
};

struct rise {
    double sum, weight;
};

struct importance {
    const struct feature_spec *spec;
    struct input *inputs;
    size_t input_count, next_input;
    struct rise *rises; /* [inputs][targets] */

    double *donors; /* [donor_count][features] */
    size_t donor_count;
    double *row, *outputs; /* With one input swapped. */
    double labelled;
    unsigned short random[3];
};

static void list_inputs(struct importance *importance)
{
    const struct feature_spec *spec = importance->spec;
    const char *const suffixes[] = {[SOURCE_INPUT] = "",
                                    [SOURCE_TARGET] =
                                        spec->is_dynamic ? " (history)" : " (target_lags)",
                                    [SOURCE_CALENDAR] = " (calendar)"};
    for (size_t i = 0; i < spec->source_count; i++) {
        const struct feature_source *source = &spec->sources[i];
        struct input *input = &importance->inputs[importance->input_count];
        input->source = source;
        snprintf(input->name, sizeof input->name, "%s%s", source->name, suffixes[source->role]);
        importance->input_count += source->count > 0;
    }
}

struct importance *importance_create(const struct feature_spec *spec, struct error *err)
{
    struct importance *importance = malloc(sizeof *importance);
    if (importance) {
        const size_t features = spec->feature_count;
        const size_t most_inputs = spec->source_count;
        *importance = (struct importance){
            .spec = spec,
            .inputs = calloc(most_inputs, sizeof(struct input)),
            .rises = calloc(most_inputs * spec->target_count, sizeof(struct rise)),
            .donors = calloc(MOST_DONORS * features, sizeof(double)),
            .row = calloc(features, sizeof(double)),
            .outputs = calloc(spec->output_count, sizeof(double)),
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
    const size_t features = importance->spec->feature_count;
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
static double rise_in_error(const struct importance *importance,
                            const struct correction *corrections, const struct outcome *outcome,
                            size_t target)
{
    const struct output_type *type = output_type(importance->spec);
    const struct estimate swapped =
        correction_apply(corrections[target],
                         type->value(importance->outputs, importance->spec->output_count, target));
    return outcome_error(outcome, swapped.value, type) -
           outcome_error(outcome, outcome->predicted.value, type);
}

static void predict_with_swap(struct importance *importance, struct tanhd_predictor *predictor,
                              const double *features, const struct input *input)
{
    const double *donor = importance->donors + random_below(importance, importance->donor_count) *
                                                   importance->spec->feature_count;
    memcpy(importance->row, features, importance->spec->feature_count * sizeof(double));
    memcpy(importance->row + input->source->first, donor + input->source->first,
           input->source->count * sizeof(double));
    tanhd_predict(predictor, importance->row, importance->outputs);
}

void importance_probe(struct importance *importance, struct tanhd_predictor *predictor,
                      const double *features, const struct correction *corrections,
                      const struct outcome *outcomes)
{
    const size_t targets = importance->spec->target_count;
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
            rise->sum += weight * rise_in_error(importance, corrections, &outcomes[t], t);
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
    const struct rise *rise = &importance->rises[input * importance->spec->target_count + target];
    return rise->weight > 0 ? rise->sum / rise->weight : NAN;
}
