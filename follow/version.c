#include "follow/version.h"

#include <math.h>
#include <stdlib.h>

#include <tanhd/follow.h>
#include <tanhd/model.h>

#include "base/names.h"
#include "model/model_bundle.h"

struct version {
    int64_t number;
    struct model_bundle *bundle;
    struct tanhd_predictor *predictor;
    size_t input_count, own_output_count, output_count;
    size_t *sources; /* [input_count]: where each of the model's features is among the program's. */
    size_t *picks;   /* [output_count]: where each of the program's outputs is among the model's. */
    double *inputs, *own_outputs; /* The model's, in its order. */
};

static int locate_features(struct version *version, const struct columns *features,
                           struct error *err)
{
    const struct feature_spec *spec = version->bundle->spec;
    const struct columns own = {calloc(spec->feature_count, sizeof(char *)), spec->feature_count};
    if (!own.names)
        return error_no_memory(err);
    for (size_t i = 0; i < own.count; i++)
        own.names[i] = spec->features[i].name;
    version->sources = columns_locate(&own, features, "this program gives no feature", err);
    free(own.names);
    if (!version->sources && spec->is_auto && err->code == ERROR_BAD_REQUEST)
        text_append(err->message, sizeof err->message,
                    "; features = auto chose it, and `tanhctl status` lists all %zu", own.count);
    return version->sources ? 0 : -1;
}

/* In a curve, a target's plain name stands for its farthest horizon, as it does in `predict`. */
static int locate_outputs(struct version *version, const struct columns *outputs, struct error *err)
{
    const struct feature_spec *spec = version->bundle->spec;
    const size_t count = spec->output_count + (spec->horizon_count > 1 ? spec->target_count : 0);
    const struct columns own = {calloc(count, sizeof(char *)), count};
    if (!own.names)
        return error_no_memory(err);
    for (size_t i = 0; i < count; i++)
        own.names[i] = i < spec->output_count ? spec->outputs[i].name
                                              : spec->targets[i - spec->output_count].name;
    version->picks = columns_locate(outputs, &own, "it has no output", err);
    free(own.names);
    for (size_t i = 0; version->picks && i < outputs->count; i++)
        if (version->picks[i] >= spec->output_count)
            version->picks[i] -= spec->output_count;
    return version->picks ? 0 : -1;
}

static int prepare(struct version *version, struct error *err)
{
    struct tanhd_error cause;
    version->predictor = tanhd_predictor_create(version->bundle->model, &cause);
    if (!version->predictor)
        return error_from_engine(err, ERROR_SYSTEM, &cause);
    version->inputs = malloc(version->input_count * sizeof *version->inputs);
    version->own_outputs = malloc(version->own_output_count * sizeof *version->own_outputs);
    if (!version->inputs || !version->own_outputs)
        return error_no_memory(err);

    /* A warm-up, so that it is this thread which takes the page faults of fresh memory. */
    for (size_t i = 0; i < version->input_count; i++)
        version->inputs[i] = tanhd_model_parts(version->bundle->model)->input_offset[i];
    tanhd_predict(version->predictor, version->inputs, version->own_outputs);
    return 0;
}

struct version *version_load(int64_t number, const void *file, size_t size,
                             const struct columns *features, const struct columns *outputs,
                             struct error *err)
{
    struct version *version = calloc_or_error(1, sizeof *version, err);
    if (!version)
        return NULL;
    version->number = number;
    version->output_count = outputs->count;
    version->bundle = model_bundle_load(file, size, err);
    if (version->bundle && version->bundle->monitor) {
        error_set(err, ERROR_BAD_REQUEST, "it is a monitor, which only the daemon can run");
    } else if (version->bundle) {
        version->input_count = version->bundle->spec->feature_count;
        version->own_output_count = version->bundle->spec->output_count;
        if (locate_features(version, features, err) == 0 &&
            locate_outputs(version, outputs, err) == 0 && prepare(version, err) == 0)
            return version;
    }
    version_free(version);
    return NULL;
}

void version_free(struct version *version)
{
    if (!version)
        return;
    tanhd_predictor_free(version->predictor);
    model_bundle_free(version->bundle);
    free(version->sources);
    free(version->picks);
    free(version->inputs);
    free(version->own_outputs);
    free(version);
}

static bool are_finite(const double *numbers, size_t count, bool may_be_missing)
{
    for (size_t i = 0; i < count; i++)
        if (isinf(numbers[i]) || (isnan(numbers[i]) && !may_be_missing))
            return false;
    return true;
}

int64_t version_predict(struct version *version, const double *features, double *outputs)
{
    for (size_t i = 0; i < version->input_count; i++)
        version->inputs[i] = features[version->sources[i]];
    if (!are_finite(version->inputs, version->input_count, version->bundle->spec->is_dynamic))
        return TANHD_NOT_FINITE;
    tanhd_predict(version->predictor, version->inputs, version->own_outputs);
    if (!are_finite(version->own_outputs, version->own_output_count, false))
        return TANHD_NOT_FINITE;
    for (size_t i = 0; i < version->output_count; i++)
        outputs[i] = version->own_outputs[version->picks[i]];
    return version->number;
}
