#include "model/model_bundle.h"

#include <stdlib.h>

#include "base/times.h"
#include "model/output_type.h"

#include <tanhd/dynamics.h>

static bool has_same_times(const struct tanhd_graph *graph, const struct feature_spec *spec)
{
    if (!spec->is_dynamic)
        return !tanhd_graph_is_dynamic(graph);
    return tanhd_dynamics_history(graph) == spec->lags.count &&
           tanhd_dynamics_horizon(graph) == (size_t)(spec->horizon / spec->step);
}

static int read_notes(struct model_bundle *bundle, const struct feature_spec *own,
                      struct error *err)
{
    bundle->spec =
        feature_spec_from_peer(tanhd_model_note(bundle->model, MODEL_FEATURES_NOTE), own, err);
    if (!bundle->spec)
        return -1;
    bundle->stats = model_stats_from_json(tanhd_model_note(bundle->model, MODEL_STATS_NOTE), err);
    if (!bundle->stats)
        return -1;
    if (bundle->spec->is_monitor && bundle->stats->target_count == 0) {
        bundle->monitor = monitor_open(bundle->model, bundle->spec, err);
        return bundle->monitor ? 0 : -1;
    }
    const struct tanhd_model_parts *parts = tanhd_model_parts(bundle->model);
    if (tanhd_graph_inputs(parts->graph) != bundle->spec->feature_count ||
        tanhd_graph_outputs(parts->graph) != bundle->spec->output_count ||
        !has_same_times(parts->graph, bundle->spec) ||
        parts->classifies != output_type(bundle->spec)->is_categorical ||
        bundle->stats->target_count != bundle->spec->value_count)
        return error_set(err, ERROR_BAD_REQUEST, "its network does not fit its rows");
    return 0;
}

static struct model_bundle *open_as(struct tanhd_model *model, const struct feature_spec *own,
                                    struct error *err)
{
    struct model_bundle *bundle = calloc(1, sizeof *bundle);
    if (!bundle) {
        tanhd_model_free(model);
        error_no_memory(err);
        return NULL;
    }
    bundle->model = model;
    if (read_notes(bundle, own, err) == 0)
        return bundle;
    model_bundle_free(bundle);
    return NULL;
}

struct model_bundle *model_bundle_open(struct tanhd_model *model, struct error *err)
{
    return open_as(model, NULL, err);
}

struct model_bundle *model_bundle_load(const void *file, size_t size, struct error *err)
{
    return model_bundle_load_as(file, size, NULL, err);
}

struct model_bundle *model_bundle_load_as(const void *file, size_t size,
                                          const struct feature_spec *own, struct error *err)
{
    struct tanhd_error cause;
    struct tanhd_model *model = tanhd_model_load(file, size, &cause);
    if (model)
        return open_as(model, own, err);
    error_from_engine(err, cause.code == TANHD_NO_MEMORY ? ERROR_SYSTEM : ERROR_BAD_REQUEST,
                      &cause);
    return NULL;
}

void model_bundle_free(struct model_bundle *bundle)
{
    if (!bundle)
        return;
    tanhd_model_free(bundle->model);
    feature_spec_free(bundle->spec);
    free(bundle->stats);
    monitor_free(bundle->monitor);
    free(bundle);
}

bool model_bundle_is_unseen(const struct model_bundle *bundle, int64_t time)
{
    const int64_t through = bundle->stats->through;
    return time > through && time >= time_add(through, bundle->spec->horizon);
}
