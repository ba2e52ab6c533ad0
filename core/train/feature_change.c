/* A change keeps what the members have learned. Only their first layer reads features. A new
 * feature starts there with weights of 0. One that has gone is replaced by its linear regression on
 * the new ones, which is folded into those weights. So each network begins the round as nearly the
 * function that it was. */
#include "train/feature_change.h"

#include <stdlib.h>
#include <string.h>

#include "train/feature_search.h"
#include "train/linear.h"

/* A feature that reads marked steps costs rows, and must not cost more than this part. */
#define MOST_LOST 0.25

#define RECENT_STEPS 32 /* The part of a target's past that a shortened choice keeps. */

void feature_change_free(struct feature_change *change)
{
    feature_spec_free(change->spec);
    dataset_free(&change->window);
    dataset_free(&change->rows);
    dataset_free(&change->former_rows);
    *change = (struct feature_change){0};
}

/* Copies the rows of `from` whose times `others` has too. */
static int copy_shared_rows(struct dataset *shared, const struct dataset *from,
                            const struct dataset *others, struct error *err)
{
    const size_t inputs = from->inputs, outputs = from->outputs;
    *shared = (struct dataset){.inputs = inputs,
                               .outputs = outputs,
                               .features = calloc(from->count + 1, inputs * sizeof(double)),
                               .labels = calloc(from->count + 1, outputs * sizeof(double)),
                               .times = calloc(from->count + 1, sizeof(int64_t)),
                               .output_kind = from->output_kind};
    if (!shared->features || !shared->labels || !shared->times)
        return error_no_memory(err);
    for (size_t row = 0, other = 0; row < from->count; row++) {
        while (other < others->count && others->times[other] < from->times[row])
            other++;
        if (other == others->count || others->times[other] != from->times[row])
            continue;
        memcpy(shared->features + shared->count * inputs, from->features + row * inputs,
               inputs * sizeof(double));
        memcpy(shared->labels + shared->count * outputs, from->labels + row * outputs,
               outputs * sizeof(double));
        shared->times[shared->count++] = from->times[row];
    }
    return 0;
}

/* For the change's spec, which it gives up if too many are lost. */
static int build_rows(struct feature_change *change, const struct round_task *task,
                      const struct dataset *screened, struct error *err)
{
    const int64_t newest = task->dataset->times[task->dataset->count - 1];
    if (dataset_build(&change->window, change->spec, task->window, task->source,
                      time_add(newest, task->spec->horizon), err) ||
        copy_shared_rows(&change->rows, &change->window, screened, err) ||
        copy_shared_rows(&change->former_rows, screened, &change->window, err))
        return -1;
    const double lost = 1 - (double)change->rows.count / (double)screened->count;
    if (change->rows.count == 0 || (lost > MOST_LOST && !change->window.capped))
        feature_change_free(change);
    return 0;
}

int feature_change_find(struct feature_change *change, const struct round_task *task,
                        const struct dataset *screened, struct error *err)
{
    struct feature_finding finding;
    if (feature_search_run(&finding, task->spec, screened, task->source, task->now, err))
        return -1;
    change->spec = finding.spec;
    return change->spec ? build_rows(change, task, screened, err) : 0;
}

static bool reads_distant_target(const struct feature_spec *spec,
                                 const struct derived_feature *derived)
{
    bool is_target = false;
    for (size_t t = 0; t < spec->target_count; t++)
        is_target |= name_equal(spec->sources[derived->source].name, spec->targets[t].name);
    return is_target &&
           (lag_window_last(&derived->window) >= RECENT_STEPS ||
            (derived->less.count > 0 && lag_window_last(&derived->less) >= RECENT_STEPS));
}

int feature_change_shorten(struct feature_change *change, const struct round_task *task,
                           const struct dataset *screened, struct error *err)
{
    const struct feature_choice *former = &task->spec->choice;
    struct feature_choice choice = *former;
    choice.derived = calloc(former->derived_count + 1, sizeof *choice.derived);
    if (!choice.derived)
        return error_no_memory(err);
    choice.derived_count = 0;
    for (size_t i = 0; i < former->derived_count; i++)
        if (!reads_distant_target(task->spec, &former->derived[i]))
            choice.derived[choice.derived_count++] = former->derived[i];
    int result = 0;
    if (choice.derived_count < former->derived_count) {
        change->spec = feature_spec_with_choice(task->spec, &choice, err);
        result = change->spec ? build_rows(change, task, screened, err) : -1;
    }
    free(choice.derived);
    return result;
}

static size_t find_feature(const struct feature_spec *spec, const char *name)
{
    for (size_t i = 0; i < spec->feature_count; i++)
        if (strcmp(spec->features[i].name, name) == 0)
            return i;
    return SIZE_MAX;
}

/* Writes a former feature, as the previous model scaled it, in terms of the set's. */
static int regress(const struct training_set *set, const struct tanhd_model_parts *parts,
                   const struct dataset *former_rows, size_t feature, double *map,
                   struct error *err)
{
    float *values = calloc(former_rows->count, sizeof *values);
    if (!values)
        return error_no_memory(err);
    const struct scaling former = {.low = (double *)parts->input_low,
                                   .high = (double *)parts->input_high};
    for (size_t row = 0; row < former_rows->count; row++) {
        const double value = former_rows->features[row * former_rows->inputs + feature];
        values[row] =
            (float)((scaling_clamp(&former, feature, value) - parts->input_offset[feature]) /
                    parts->input_scale[feature]);
    }
    const struct linear_rows rows = {
        set->rows.count, set->rows.inputs, 1, set->features, values, NULL, 1};
    const int result = linear_fit(&rows, map, err);
    free(values);
    return result;
}

/* Adds what one former feature gave each unit of every member. */
static void fold_in(const struct training_set *set, const struct tanhd_model_parts *parts,
                    size_t feature, const double *map)
{
    const size_t units = model_kind_first_units(set->graph), inputs = set->rows.inputs;
    const size_t former_inputs = tanhd_graph_inputs(parts->graph);
    for (size_t m = 0; m < set->config.members; m++) {
        const float *former = parts->parameters + m * tanhd_graph_parameters(parts->graph);
        float *own = set->inherited + m * tanhd_graph_parameters(set->graph);
        for (size_t unit = 0; unit < units; unit++) {
            const double weight = former[unit * former_inputs + feature];
            for (size_t i = 0; i < inputs; i++)
                own[unit * inputs + i] += (float)(weight * map[i]);
            own[units * inputs + unit] += (float)(weight * map[inputs]);
        }
    }
}

int feature_change_translate(struct training_set *set, const struct model_bundle *previous,
                             const struct dataset *former_rows, struct error *err)
{
    const struct tanhd_model_parts *parts = tanhd_model_parts(previous->model);
    const size_t size = tanhd_graph_parameters(set->graph), inputs = set->rows.inputs;
    const size_t former_size = tanhd_graph_parameters(parts->graph);
    const size_t rest = size - model_kind_first_units(set->graph) * inputs;
    double *map = calloc(inputs + 1, sizeof *map);
    set->inherited = calloc(set->config.members * size, sizeof *set->inherited);
    if (!map || !set->inherited) {
        free(map);
        return error_no_memory(err);
    }
    for (size_t m = 1; m <= set->config.members; m++)
        memcpy(set->inherited + m * size - rest, parts->parameters + m * former_size - rest,
               rest * sizeof(float));
    int result = 0;
    for (size_t feature = 0; result == 0 && feature < former_rows->inputs; feature++) {
        const size_t kept = find_feature(set->spec, previous->spec->features[feature].name);
        memset(map, 0, (inputs + 1) * sizeof *map);
        if (kept == SIZE_MAX) {
            result = regress(set, parts, former_rows, feature, map, err);
        } else {
            const double scale = parts->input_scale[feature];
            map[kept] = set->inputs.scale[kept] / scale;
            map[inputs] = (set->inputs.offset[kept] - parts->input_offset[feature]) / scale;
        }
        fold_in(set, parts, feature, map);
    }
    free(map);
    return result;
}
