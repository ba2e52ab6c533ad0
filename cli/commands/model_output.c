#include "commands/model_output.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <tanhd/onnx.h>

#include "commands/command.h"
#include "commands/output.h"
#include "model/model_bundle.h"
#include "model/output_type.h"

/* The share of a column's range that rounding may cost without a warning. */
#define TOLERANCE 1e-5

/* A target's range is not kept. It is about this many of its standard deviations. */
#define DEVIATIONS_IN_RANGE 4

static bool ends_in(const char *path, const char *ending)
{
    const char *dot = strrchr(path, '.');
    return dot && strcmp(dot, ending) == 0;
}

bool model_output_has_format(const char *path)
{
    return ends_in(path, ".safetensors") || ends_in(path, ".onnx");
}

/* Returns whether it warned. */
static bool warn_if_coarse(const char *name, double middle, double range)
{
    const double rounding = fabs(middle) * FLT_EPSILON / 2;
    if (range == 0 || rounding <= TOLERANCE * range)
        return false;
    ctl_remark("warning: ONNX files use float32, which rounds %s by up to %.2g in a range of about "
               "%.2g; give its channel an offset that brings it near 0",
               name, rounding, range);
    return true;
}

/* One input is enough to name, since its lags would all say the same. */
static void warn_of_rounding(const struct model_bundle *bundle)
{
    const struct tanhd_model_parts *parts = tanhd_model_parts(bundle->model);
    for (size_t i = 0; i < bundle->spec->feature_count; i++)
        if (warn_if_coarse(bundle->spec->features[i].name,
                           parts->input_low[i] / 2 + parts->input_high[i] / 2,
                           parts->input_high[i] - parts->input_low[i]))
            break;
    for (size_t t = 0; !parts->classifies && t < bundle->spec->target_count; t++)
        warn_if_coarse(bundle->spec->targets[t].name, parts->output_offset[t],
                       DEVIATIONS_IN_RANGE * fabs(parts->output_scale[t]));
}

/* Takes over the list, and returns text that the caller frees, or NULL. */
static char *list_text(json_t *list, size_t expected)
{
    char *text = json_array_size(list) == expected ? json_dumps(list, JSON_COMPACT) : NULL;
    json_decref(list);
    return text;
}

/* Returns bytes that the caller frees, or NULL. */
static void *to_onnx(const struct model_bundle *bundle, size_t *size, struct error *err)
{
    double *widths = calloc(bundle->stats->target_count, sizeof *widths);
    for (size_t t = 0; widths && t < bundle->stats->target_count; t++)
        widths[t] = bundle->stats->targets[t].width;

    const struct feature_spec *spec = bundle->spec;
    json_t *feature_names = json_array(), *output_names = json_array();
    for (size_t i = 0; i < spec->feature_count; i++)
        json_array_append_new(feature_names, json_string(spec->features[i].name));
    for (size_t i = 0; i < spec->output_count; i++)
        json_array_append_new(output_names, json_string(spec->outputs[i].name));
    char *inputs = list_text(feature_names, spec->feature_count);
    char *outputs = list_text(output_names, spec->output_count);

    const struct tanhd_note notes[] = {{"features", inputs}, {"outputs", outputs}};
    const struct tanhd_onnx_extras extras = {widths, notes, sizeof notes / sizeof *notes};

    void *bytes = NULL;
    struct tanhd_error cause;
    if (!widths || !inputs || !outputs)
        error_no_memory(err);
    else if (!(bytes = tanhd_model_to_onnx(bundle->model, &extras, size, &cause)))
        error_from_engine(err, cause.code == TANHD_NO_MEMORY ? ERROR_SYSTEM : ERROR_BAD_REQUEST,
                          &cause);
    free(widths);
    free(inputs);
    free(outputs);
    return bytes;
}

int model_output_check(const char *path, const struct feature_spec *spec, struct error *err)
{
    if (output_type(spec)->has_trajectory && ends_in(path, ".onnx"))
        return error_set(err, ERROR_BAD_REQUEST,
                         "a model of equations has no ONNX form; save it as safetensors");
    if (spec->is_monitor && ends_in(path, ".onnx"))
        return error_set(err, ERROR_BAD_REQUEST,
                         "a monitor has no ONNX form; save it as safetensors");
    return 0;
}

int model_output_write(const char *path, const void *file, size_t *size, struct error *err)
{
    if (!ends_in(path, ".onnx"))
        return output_file_write(path, file, *size, err);
    struct model_bundle *bundle = model_bundle_load(file, *size, err);
    void *bytes = bundle && model_output_check(path, bundle->spec, err) == 0
                      ? to_onnx(bundle, size, err)
                      : NULL;
    const int result =
        bytes ? output_file_write(path, bytes, *size, err) : error_prefix(err, "write %s", path);
    if (bytes && result == 0)
        warn_of_rounding(bundle);
    free(bytes);
    model_bundle_free(bundle);
    return result;
}
