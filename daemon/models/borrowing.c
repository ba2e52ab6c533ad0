#include "models/borrowing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define WORK_ON_LOOP 1000000 /* Some tenths of a millisecond. */

/* Until labels tell how far off the peers are here, their disagreement does. For normal errors, 90%
 * lie within this many median absolute deviations. */
#define WIDTH_IN_DEVIATIONS 2.44

int borrowing_create(struct borrowing **borrowing, const struct model *model, int64_t time,
                     struct error *err)
{
    *borrowing = NULL;
    if (model_borrowed_share(model, time, NULL) == 0)
        return 0;
    const struct feature_spec *spec = model->fleet->stand_in->spec;
    const size_t numbers =
        spec->value_count + (model->fleet->ranking.committee.count + 1) * spec->output_count;
    struct borrowing *made = calloc_or_error(1, sizeof *made + numbers * sizeof(double), err);
    if (!made)
        return -1;
    made->fleet = fleet_retain(model->fleet);
    made->share = model_borrowed_share(model, time, made->shares);
    made->combined = made->shares + spec->value_count;
    made->answers = made->combined + spec->output_count;
    *borrowing = made;
    return 0;
}

void borrowing_free(struct borrowing *borrowing)
{
    if (borrowing)
        fleet_release(borrowing->fleet);
    free(borrowing);
}

bool borrowing_is_heavy(const struct borrowing *borrowing)
{
    return borrowing->fleet->work > WORK_ON_LOOP;
}

static bool reads_channel(const struct feature_spec *spec, const char *name)
{
    for (size_t i = 0; i < spec->need_count; i++) {
        const struct feature_source *source = spec->needs[i].source;
        if ((source->count > 0 || source->role == SOURCE_CONDITION) &&
            (name_equal(spec->needs[i].name, name) || name_equal(source->name, name)))
            return true;
    }
    return false;
}

/* Leaves NaN in `outputs` if it has no answer. `overrides` is room for those that it reads. */
static int ask_peer(const struct model_version *peer, const struct workspace *workspace,
                    const struct row_question *question, struct row_override *overrides,
                    double *outputs, struct error *err)
{
    size_t count = 0;
    for (size_t i = 0; i < question->override_count; i++)
        if (reads_channel(peer->spec, question->overrides[i].channel))
            overrides[count++] = question->overrides[i];
    const double *features =
        live_row_build(workspace->row, &question->source, question->time, overrides, count, err);
    *outputs = NAN;
    if (features)
        tanhd_predict(workspace->predictor, features, outputs);
    committee_screen(outputs, peer->spec->output_count);
    /* A peer has the configured rules and condition, which an outdated version may lack. */
    const bool lacks_row = !features && (err->code == ERROR_MISSING_INPUT ||
                                         err->code == ERROR_BAD_REQUEST || err->code == ERROR_IDLE);
    return features || lacks_row ? 0 : -1;
}

int borrowing_ask(struct borrowing *borrowing, const struct row_question *question, bool is_on_loop,
                  struct error *err)
{
    const struct fleet *fleet = borrowing->fleet;
    struct row_override *overrides =
        calloc_or_error(question->override_count + 1, sizeof *overrides, err);
    int result = overrides ? 0 : -1;
    borrowing->answered = 0;
    for (size_t i = 0; result == 0 && i < fleet->count; i++) {
        if (!fleet->ranking.peers[i].is_member)
            continue;
        struct model_version *peer = fleet->peers[i].version;
        double *outputs = borrowing->answers + borrowing->answered * peer->spec->output_count;
        struct workspace own = {0};
        const struct workspace *workspace = is_on_loop ? model_version_workspace(peer, err) : &own;
        if (!workspace || (!is_on_loop && workspace_init(&own, peer, err)) ||
            ask_peer(peer, workspace, question, overrides, outputs, err))
            result = -1;
        workspace_free(&own);
        borrowing->has_answered[i] = result == 0 && !isnan(*outputs);
        borrowing->answered += borrowing->has_answered[i];
    }
    free(overrides);
    return result;
}

int borrowing_apply(struct borrowing *borrowing, const struct model_bundle *local, double *outputs,
                    struct correction *corrections, struct error *err)
{
    const struct feature_spec *spec = local->spec;
    const bool is_ranked = borrowing->fleet->ranking.committee.errors;
    if (borrowing->answered == 0)
        return local->model ? 0
                            : error_set(err, ERROR_MISSING_INPUT,
                                        "it has no version yet, and none of its peers has a result "
                                        "from these inputs; theirs may need more history");
    committee_combine(spec, is_ranked, borrowing->answers, borrowing->answered, spec->output_count,
                      borrowing->combined);
    if (!local->model)
        memcpy(outputs, borrowing->combined, spec->output_count * sizeof *outputs);
    for (size_t v = 0; v < spec->value_count; v++) {
        if (local->model)
            committee_blend(local, v, borrowing->shares[v], borrowing->combined, outputs);
        else if (!is_ranked && !output_type(spec)->is_categorical)
            corrections[v].width =
                hypot(corrections[v].width,
                      WIDTH_IN_DEVIATIONS * committee_disagreement(borrowing->answers,
                                                                   borrowing->answered,
                                                                   spec->output_count, v));
    }
    return 0;
}

bool borrowing_is_out_of_range(const struct borrowing *borrowing, const double *features,
                               size_t feature)
{
    const struct fleet *fleet = borrowing->fleet;
    const char *name = fleet->stand_in->spec->features[feature].name;
    for (size_t i = 0; i < fleet->count; i++) {
        if (!borrowing->has_answered[i])
            continue;
        const struct model_bundle *peer = fleet->peers[i].version->bundle;
        const struct tanhd_model_parts *parts = tanhd_model_parts(peer->model);
        if (feature >= peer->spec->feature_count ||
            strcmp(peer->spec->features[feature].name, name) != 0 ||
            (features[feature] >= parts->input_low[feature] &&
             features[feature] <= parts->input_high[feature]))
            return false;
    }
    return true;
}
