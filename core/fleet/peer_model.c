#include "fleet/peer_model.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "evaluate/committee.h"
#include "train/ridge_table.h"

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

/* A dense layer uses each weight once, so the file's size bounds its work. A convolution uses a few
 * weights any number of times. */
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

static int check_reach(int64_t lag, int64_t most, struct error *err)
{
    if (lag <= most)
        return 0;
    return error_set(err, ERROR_BAD_REQUEST,
                     "it reads %" PRId64 " steps back, and a peer may read %" PRId64, lag, most);
}

static int check_lags(const struct lag_list *lags, const struct lag_list *own, struct error *err)
{
    return check_reach(last_lag(lags), last_lag(own) > CHOICE_REACH ? last_lag(own) : CHOICE_REACH,
                       err);
}

/* A mean over neighbouring steps lies within CHOICE_REACH. Only a season, which has a stride and
 * reads few steps, may go as far back as any choice does. */
static int check_window(const struct lag_window *window, int64_t deepest, struct error *err)
{
    if (window->count == 0)
        return 0;
    return check_reach(lag_window_last(window), window->stride > 1 ? deepest : CHOICE_REACH, err);
}

/* Holds the derived features to what `features = auto` can choose. The file format allows far more:
 * a thousand windows, anywhere in a hundred years. */
static int check_choice(const struct feature_spec *spec, struct error *err)
{
    if (spec->choice.derived_count > RIDGE_COLUMNS)
        return error_set(err, ERROR_BAD_REQUEST,
                         "it derives %zu features, and a peer may derive %d",
                         spec->choice.derived_count, RIDGE_COLUMNS);
    for (size_t i = 0; i < spec->choice.derived_count; i++) {
        const struct derived_feature *derived = &spec->choice.derived[i];
        const int64_t deepest = spec->sources[derived->source].deepest / spec->step;
        if (check_window(&derived->window, deepest, err) ||
            check_window(&derived->less, deepest, err))
            return -1;
    }
    return 0;
}

/* The newest label that any feature reads, in steps back, or INT64_MAX. */
static int64_t first_label_lag(const struct feature_spec *spec)
{
    int64_t first = spec->own_lags.count > 0 ? spec->own_lags.items[0] : INT64_MAX;
    for (size_t i = 0; i < spec->choice.derived_count; i++) {
        const struct derived_feature *derived = &spec->choice.derived[i];
        if (spec->sources[derived->source].role != SOURCE_TARGET)
            continue;
        if (derived->window.lag < first)
            first = derived->window.lag;
        if (derived->less.count > 0 && derived->less.lag < first)
            first = derived->less.lag;
    }
    return first;
}

static int check_features(const struct feature_spec *spec, const struct feature_spec *own,
                          struct error *err)
{
    if (check_lags(&spec->lags, &own->lags, err) ||
        check_lags(&spec->target_lags, &own->target_lags, err) || check_choice(spec, err))
        return -1;
    /* It would look good on stored rows, and lack those labels when it has to predict. */
    if (spec->horizon == 0 && first_label_lag(spec) < first_label_lag(own))
        return error_set(err, ERROR_BAD_REQUEST,
                         "it reads newer labels than this model's target_lags do");
    if (spec->feature_count > own->feature_count + EXTRA_FEATURES ||
        spec->formula_work > 2 * own->formula_work + EXTRA_FORMULA_WORK)
        return error_set(err, ERROR_BAD_REQUEST,
                         "its %zu features take far more work than this model's %zu",
                         spec->feature_count, own->feature_count);
    return 0;
}

/* With a negative share, a classifier's probabilities would have no bounds. */
static int check_shares(const struct tanhd_model_parts *parts, struct error *err)
{
    for (size_t i = 0; i < parts->members + parts->has_linear; i++)
        if (parts->shares[i] < 0)
            return error_set(err, ERROR_BAD_REQUEST, "one of its members has a negative share");
    return 0;
}

/* A peer's own errors give a new machine its first intervals, so they must be finite. */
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
    const struct tanhd_model_parts *parts = tanhd_model_parts(peer->model);
    if (feature_spec_compare_labels(peer->spec, rules->spec, err) ||
        peer_check_kind(peer->spec, err) || check_features(peer->spec, rules->spec, err) ||
        check_layers(parts, rules, err) || check_shares(parts, err) ||
        check_stats(peer->stats, err)) {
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
