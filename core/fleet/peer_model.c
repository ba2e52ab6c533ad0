#include "fleet/peer_model.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "evaluate/committee.h"

/* How far a peer may go beyond the configured model. `features = auto` stays within both. */
#define EXTRA_FEATURES 1024
#define EXTRA_FORMULA_WORK 100000

#define WORK_OF_FEATURE 500
#define WORK_OF_FORMULA_STEP 50

int peer_check_kind(const struct feature_spec *spec, struct error *err)
{
    if (spec->is_monitor)
        return error_set(err, ERROR_BAD_REQUEST,
                         "a monitor has no labels to judge peers by, so it has none");
    if (spec->is_dynamic)
        return error_set(err, ERROR_BAD_REQUEST, "a model with equations has no peers");
    return 0;
}

int peer_check_name(const char *name, struct error *err)
{
    if (name_check(name, err))
        return error_prefix(err, "a peer");
    if (strlen(name) >= PEER_NAME_SIZE)
        return error_set(err, ERROR_TOO_LARGE, "a peer's name may have %d bytes",
                         PEER_NAME_SIZE - 1);
    return 0;
}

int peer_check_size(size_t bytes, struct error *err)
{
    if (bytes <= PEER_MOST_BYTES)
        return 0;
    return error_set(err, ERROR_TOO_LARGE, "it has %zu bytes, and a peer's file may have %d", bytes,
                     PEER_MOST_BYTES);
}

static bool is_dense(const char *layers)
{
    for (int length = 0; *layers; layers += length + strspn(layers + length, ", ")) {
        length = 0;
        sscanf(layers, "dense(%*[^)])%n", &length);
        if (length == 0)
            return false;
    }
    return true;
}

/* A dense layer uses each weight once, so the file's size bounds its work. That of others does not.
 */
static int check_layers(const struct tanhd_model_parts *parts, const struct peer_rules *rules,
                        struct error *err)
{
    const char *layers = tanhd_graph_text(parts->graph);
    if (is_dense(layers) ||
        (strcmp(layers, tanhd_graph_text(rules->graph)) == 0 && parts->members <= rules->members))
        return 0;
    return error_set(err, ERROR_BAD_REQUEST,
                     "its layers are not all dense, so they must be this model's own, with no "
                     "more members");
}

static int64_t last_lag(const struct lag_list *lags)
{
    return lags->count > 0 ? lags->items[lags->count - 1] : 0;
}

static int check_reach(const struct lag_list *lags, const struct lag_list *own, struct error *err)
{
    const int64_t most = last_lag(own) > CHOICE_REACH ? last_lag(own) : CHOICE_REACH;
    if (last_lag(lags) <= most)
        return 0;
    return error_set(err, ERROR_BAD_REQUEST,
                     "it reads %" PRId64 " steps back, and a peer may read %" PRId64,
                     last_lag(lags), most);
}

static int check_features(const struct feature_spec *spec, const struct feature_spec *own,
                          struct error *err)
{
    if (check_reach(&spec->lags, &own->lags, err) ||
        check_reach(&spec->target_lags, &own->target_lags, err))
        return -1;
    /* It would look good on stored rows, and lack those labels when they come late. */
    if (spec->horizon == 0 && spec->own_lags.count > 0 &&
        (own->own_lags.count == 0 || spec->own_lags.items[0] < own->own_lags.items[0]))
        return error_set(err, ERROR_BAD_REQUEST,
                         "it reads newer labels than this model's target_lags do");
    if (spec->feature_count > own->feature_count + EXTRA_FEATURES ||
        spec->formula_work > 2 * own->formula_work + EXTRA_FORMULA_WORK)
        return error_set(err, ERROR_BAD_REQUEST,
                         "its %zu features take far more work than this model's %zu",
                         spec->feature_count, own->feature_count);
    return 0;
}

/* They give a new machine its first intervals. */
static int check_stats(const struct model_stats *stats, struct error *err)
{
    for (size_t v = 0; v < stats->target_count; v++) {
        const struct target_stats *each = &stats->targets[v];
        double figures[] = {each->error + each->typical_error + each->width + each->usual_error,
                            each->width / each->error, each->usual, each->resolution};
        committee_screen(figures, ARRAY_LENGTH(figures));
        if (isnan(*figures))
            return error_set(err, ERROR_BAD_REQUEST, "the errors that it expects make no sense");
    }
    return 0;
}

struct model_bundle *peer_model_load(const void *file, size_t size, const struct peer_rules *rules,
                                     struct error *err)
{
    if (peer_check_kind(rules->spec, err) || peer_check_size(size, err))
        return NULL;
    struct model_bundle *peer = model_bundle_load_as(file, size, rules->spec, err);
    if (!peer)
        return NULL;
    if (feature_spec_compare_labels(peer->spec, rules->spec, err) ||
        peer_check_kind(peer->spec, err) || check_features(peer->spec, rules->spec, err) ||
        check_layers(tanhd_model_parts(peer->model), rules, err) || check_stats(peer->stats, err)) {
        model_bundle_free(peer);
        return NULL;
    }
    tanhd_model_trim(peer->model);
    return peer;
}

int64_t peer_model_work(const struct model_bundle *peer)
{
    const struct tanhd_model_parts *parts = tanhd_model_parts(peer->model);
    return (int64_t)(parts->members * tanhd_graph_parameters(parts->graph) +
                     WORK_OF_FEATURE * peer->spec->feature_count) +
           WORK_OF_FORMULA_STEP * peer->spec->formula_work;
}
