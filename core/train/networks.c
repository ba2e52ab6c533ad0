/* The kinds of model that are made of layers alone.
 *
 * `plain` trains exactly what the keys say, on the values as they are, by squared error.
 *
 * The ensemble standardises its rows, and trains networks by several presets (model/blend.h) with a
 * Huber loss. They do not learn the target itself. A forecast first becomes the change from the
 * present value, and a ridge regression, the *shortcut*, then takes what is linear in that. The
 * networks learn the rest, so far from all known rows the model still follows a straight line. One
 * more member is linear: a ridge regression that weighs the newest rows most or, for classes, a
 * logistic regression. */

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model/output_type.h"
#include "train/curve_fit.h"
#include "train/logistic.h"
#include "train/training_set.h"

#define HIDDEN_LAYERS "dense(32, tanh), dense(32, tanh)"

/* A run has diverged if it fits the newest SOUNDNESS_ROWS rows this much worse than it did
 * untrained. The ensemble can bear more, since it gives a poor network no share. */
#define PLAIN_DIVERGED_FACTOR 1.5
#define ENSEMBLE_DIVERGED_FACTOR 10
#define NEGLIGIBLE_ERROR 1e-3
#define SOUNDNESS_ROWS 256

#define MOST_SCORED 2000

static struct tanhd_graph *parse_layers(const struct train_config *config,
                                        const struct feature_spec *spec, const char **key,
                                        struct tanhd_error *cause)
{
    *key = "layers";
    char usual[sizeof HIDDEN_LAYERS + 32];
    snprintf(usual, sizeof usual, HIDDEN_LAYERS ", dense(%zu)", spec->output_count);
    return tanhd_graph_parse_lagged(config->layers ? config->layers : usual, spec->feature_count,
                                    feature_spec_series_length(spec), cause);
}

static size_t map_size(const struct training_set *set)
{
    return set->rows.outputs * (set->rows.inputs + 1);
}

static size_t all_parameters(const struct training_set *set)
{
    return set->config.members * tanhd_graph_parameters(set->graph);
}

static int allocate(struct training_set *set, struct error *err)
{
    const struct dataset *rows = &set->rows;
    const size_t map = set->has_linear ? map_size(set) : 1;
    set->features = calloc(rows->count * rows->inputs, sizeof(float));
    set->labels = calloc(rows->count * rows->outputs, sizeof(float));
    set->residuals = calloc(rows->count * rows->outputs, sizeof(float));
    set->row_weights = calloc(rows->count, sizeof(float));
    set->start = calloc(all_parameters(set), sizeof(float));
    set->present = calloc(map, sizeof(double));
    set->shortcut = calloc(map, sizeof(double));
    set->linear = calloc(map, sizeof(double));
    if (!set->features || !set->labels || !set->residuals || !set->row_weights || !set->start ||
        !set->present || !set->shortcut || !set->linear)
        return error_no_memory(err);
    return 0;
}

static void scale_values(const struct scaling *scaling, const double *values, size_t rows,
                         size_t columns, float *scaled)
{
    for (size_t row = 0, at = 0; row < rows; row++)
        for (size_t c = 0; c < columns; c++, at++)
            scaled[at] = (float)((scaling_clamp(scaling, c, values[at]) - scaling->offset[c]) /
                                 scaling->scale[c]);
}

/* Makes an output the change from a feature that holds its present value, if that varies less. */
static void learn_change(struct training_set *set, size_t output, size_t feature)
{
    const struct dataset *rows = &set->rows;
    const struct scaling *in = &set->inputs, *out = &set->outputs;
    double squares = 0;
    for (size_t row = 0; row < rows->count; row++) {
        const double present =
            scaling_clamp(in, feature, rows->features[row * rows->inputs + feature]);
        squares +=
            pow((rows->labels[row * rows->outputs + output] - present) / out->scale[output], 2);
    }
    const double shrinks_to = sqrt(squares / (double)rows->count);
    if (!(shrinks_to < 1))
        return;
    out->scale[output] *= fmax(shrinks_to, 1e-3); /* Any smaller, and floats lose the change. */
    double *coefficients = set->present + output * (rows->inputs + 1);
    coefficients[feature] = in->scale[feature] / out->scale[output];
    coefficients[rows->inputs] = (in->offset[feature] - out->offset[output]) / out->scale[output];
}

static void subtract_map(const struct training_set *set, const double *map, const float *from,
                         float *to)
{
    const size_t inputs = set->rows.inputs, outputs = set->rows.outputs;
    for (size_t row = 0, at = 0; row < set->rows.count; row++)
        for (size_t o = 0; o < outputs; o++, at++)
            to[at] = (float)(from[at] - linear_apply(map + o * (inputs + 1),
                                                     set->features + row * inputs, inputs));
}

/* Logits are not fitted to the labels, so a classifier has no shortcut. */
static bool has_shortcut(const struct training_set *set)
{
    return set->has_linear && !output_type(set->spec)->is_categorical;
}

static int prepare(struct training_set *set, const struct dataset *dataset, struct error *err)
{
    const struct dataset *rows = &set->rows;
    /* With very many inputs and outputs both, a map would cost more than all the networks. */
    set->has_linear = set->kind->is_tuned && map_size(set) <= tanhd_graph_parameters(set->graph);
    if (allocate(set, err) ||
        scaling_fit(&set->inputs, &set->outputs, dataset, set->kind->is_tuned, err))
        return -1;
    training_set_clamp_labels(set, dataset);
    for (size_t o = 0; has_shortcut(set) && o < rows->outputs; o++) {
        const struct feature *own = feature_spec_own_feature(set->spec, o);
        if (own)
            learn_change(set, o, (size_t)(own - set->spec->features));
    }
    scale_values(&set->inputs, rows->features, rows->count, rows->inputs, set->features);
    scale_values(&set->outputs, rows->labels, rows->count, rows->outputs, set->labels);
    if (set->has_linear)
        subtract_map(set, set->present, set->labels, set->labels);
    memcpy(set->residuals, set->labels, rows->count * rows->outputs * sizeof(float));
    return 0;
}

/* A small change is told by differences between large features, which take large coefficients. */
static struct linear_rows linear_rows_of(const struct training_set *set, size_t rows,
                                         const float *weights)
{
    const size_t inputs = set->rows.inputs;
    double reach = 1;
    for (size_t i = 0; i < map_size(set); i++)
        reach = i % (inputs + 1) < inputs ? fmax(reach, set->present[i]) : reach;
    return (struct linear_rows){rows,    inputs, set->rows.outputs, set->features, set->labels,
                                weights, reach};
}

static void add_present(const struct training_set *set, double *map)
{
    for (size_t i = 0; i < map_size(set); i++)
        map[i] += set->present[i];
}

/* Of the best preset of networks, since the linear member would hide a failure of all of them. */
static int find_training_error(const struct training_set *set, double *error, struct error *err)
{
    const size_t count = set->rows.count < SOUNDNESS_ROWS ? set->rows.count : SOUNDNESS_ROWS;
    const struct dataset newest = dataset_slice(&set->rows, set->rows.count - count, count);
    struct blend blend = {0};
    if (training_set_score(set, &blend, &newest, err))
        return -1;
    *error = INFINITY;
    for (size_t m = 0; m < set->config.members; m++)
        *error = fmin(*error, blend.errors[member_preset(m, set->config.members)]);
    return 0;
}

static int start(struct training_set *set, size_t rows, const struct tanhd_model *previous,
                 struct error *err)
{
    if (has_shortcut(set)) {
        const struct linear_rows oldest = linear_rows_of(set, rows, NULL);
        if (curve_fit(set->spec, &oldest, set->shortcut, err))
            return -1;
        subtract_map(set, set->shortcut, set->labels, set->residuals);
        add_present(set, set->shortcut);
    }
    training_set_initialise(set, NULL);
    if (find_training_error(set, &set->untrained_error, err))
        return -1;
    if (previous)
        training_set_initialise(set, previous);
    return 0;
}

static int run(struct training_set *set, size_t rows, uint32_t steps, enum tanhd_loss loss,
               struct error *err)
{
    const size_t inputs = set->rows.inputs, outputs = set->rows.outputs;
    const struct tanhd_job job = {
        .graph = set->graph,
        .features = {set->features, rows, inputs, (ptrdiff_t)inputs, 1},
        .labels = {set->residuals, rows, outputs, (ptrdiff_t)outputs, 1},
        .loss = output_type(set->spec)->is_categorical ? TANHD_CROSS_ENTROPY : loss,
        .batch = set->config.batch,
        .members = set->members,
        .member_count = set->config.members,
    };
    memcpy(set->start, set->parameters, all_parameters(set) * sizeof(float));
    return set->trainer.train(
        set->trainer.context,
        &(struct training){&job, steps, set->start, .result = set->parameters}, err);
}

static int train_plain(struct training_set *set, size_t rows, uint32_t steps, struct error *err)
{
    return run(set, rows, steps, TANHD_SQUARED, err);
}

static int fit_linear_member(struct training_set *set, size_t rows, struct error *err)
{
    if (output_type(set->spec)->is_categorical) {
        const struct linear_rows oldest = linear_rows_of(set, rows, NULL);
        return logistic_fit(&oldest, set->linear, err);
    }
    member_preset_weigh_rows(&member_presets[PRESET_LINEAR], set->row_weights, rows);
    const struct linear_rows oldest = linear_rows_of(set, rows, set->row_weights);
    if (curve_fit(set->spec, &oldest, set->linear, err))
        return -1;
    add_present(set, set->linear);
    return 0;
}

static int train_ensemble(struct training_set *set, size_t rows, uint32_t steps, struct error *err)
{
    if (set->has_linear && fit_linear_member(set, rows, err))
        return -1;
    member_preset_weigh_rows(&member_presets[PRESET_RECENT], set->row_weights, rows);
    for (size_t m = 0; m < set->config.members; m++) {
        const struct member_preset *preset = &member_presets[member_preset(m, set->config.members)];
        struct tanhd_member *member = &set->members[m];
        member->rate *= (float)preset->rate;
        member->steps = (uint32_t)ceil(preset->steps * steps); /* The rate falls to zero. */
        member->decay = preset->decay;
        member->threshold = HUBER_THRESHOLD;
        member->row_weights = preset->half_life > 0 ? set->row_weights : NULL;
    }
    return run(set, rows, steps, TANHD_HUBER, err);
}

static int check(struct training_set *set, struct soundness *soundness, struct error *err)
{
    *soundness = (struct soundness){.error = INFINITY};
    if (training_set_is_finite(set) && find_training_error(set, &soundness->error, err))
        return -1;
    const double bearable =
        set->kind->is_tuned
            ? ENSEMBLE_DIVERGED_FACTOR * fmax(set->untrained_error, set->outputs.scale[0])
            : PLAIN_DIVERGED_FACTOR * set->untrained_error + NEGLIGIBLE_ERROR;
    if (!(soundness->error <= bearable) || soundness->error >= 1e300)
        soundness->fault = set->kind->diverged;
    return 0;
}

const struct model_kind ensemble_kind = {
    .defaults = {.members = 10, .steps = 4000, .batch = 32, .learning_rate = 0.005},
    .is_tuned = true,
    .screens_rows = true,
    .scores_presets = true,
    .most_scored = MOST_SCORED,
    .most_fitted = SIZE_MAX,
    .diverged = "training diverged; lower learning_rate",
    .parse = parse_layers,
    .prepare = prepare,
    .start = start,
    .train = train_ensemble,
    .check = check,
};

const struct model_kind plain_kind = {
    .defaults = {.members = 1, .steps = 2000, .batch = 64, .learning_rate = 0.001},
    .scores_presets = true,
    .most_scored = MOST_SCORED,
    .most_fitted = SIZE_MAX,
    .diverged =
        "training diverged; lower learning_rate, or use recipe = auto, which scales the data",
    .parse = parse_layers,
    .prepare = prepare,
    .start = start,
    .train = train_plain,
    .check = check,
};
