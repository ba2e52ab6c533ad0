#include "evaluate/scored_rows.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/times.h"
#include "model/score.h"

void scored_rows_free(struct scored_rows *scored)
{
    dataset_free(&scored->rows);
    free(scored->outputs);
    free(scored->errors);
    free(scored->rival_errors);
    free(scored->served_errors);
    free(scored->borrowed);
}

/* The rival's errors on the same rows, or NULL. With another choice of features it needs rows of
 * its own, and has NaN for one that it lacks. */
static double *score_rival(const struct model_bundle *rival, const struct feature_spec *spec,
                           const struct dataset *rows, const struct sample_source *source,
                           struct error *err)
{
    if (rows->count == 0 || feature_choice_equal(&rival->spec->choice, &spec->choice))
        return score_errors(rival->model, rows, err);
    struct dataset own;
    const struct window_size size = {.bytes = SCORED_ROWS_MOST_BYTES, .skips_counting = true};
    if (dataset_build_after(&own, rival->spec, &size, source,
                            time_add(rows->times[0], spec->horizon - spec->step),
                            time_add(rows->times[rows->count - 1], spec->horizon), err))
        return NULL;
    double *own_errors = score_errors(rival->model, &own, err);
    double *errors = own_errors ? calloc(rows->count * spec->value_count, sizeof *errors) : NULL;
    for (size_t row = 0, at = 0; errors && row < rows->count; row++) {
        while (at < own.count && own.times[at] < rows->times[row])
            at++;
        const bool has_row = at < own.count && own.times[at] == rows->times[row];
        for (size_t v = 0; v < spec->value_count; v++)
            errors[row * spec->value_count + v] =
                has_row ? own_errors[at * spec->value_count + v] : NAN;
    }
    if (own_errors && !errors)
        error_no_memory(err);
    free(own_errors);
    dataset_free(&own);
    return errors;
}

static int ask_committee(struct scored_rows *scored, const struct sample_source *source,
                         struct error *err)
{
    const struct dataset *rows = &scored->rows;
    const size_t count =
        rows->count < SCORED_ROWS_MOST_BORROWED ? rows->count : SCORED_ROWS_MOST_BORROWED;
    scored->first_borrowed = rows->count - count;
    scored->served_errors = array_copy(
        scored->errors, rows->count * scored->serving->spec->value_count, sizeof(double));
    scored->borrowed = calloc(count * rows->outputs, sizeof(double));
    if (!scored->served_errors || !scored->borrowed)
        return error_no_memory(err);
    return committee_ask(scored->committee, rows->times + scored->first_borrowed, count, source,
                         scored->borrowed, err);
}

int scored_rows_score(struct scored_rows *scored, const struct model_bundle *rival,
                      const struct sample_source *source, struct error *err)
{
    const struct model_bundle *serving = scored->serving;
    const struct dataset *rows = &scored->rows;
    scored->outputs = score_outputs(serving->model, rows, err);
    if (scored->outputs)
        scored->errors = score_errors_of(serving->model, rows, scored->outputs, err);
    if (!scored->errors)
        return -1;
    if (rival && !(scored->rival_errors = score_rival(rival, serving->spec, rows, source, err)))
        return -1;
    return scored->committee && rows->count > 0 ? ask_committee(scored, source, err) : 0;
}

void scored_rows_blend(const struct scored_rows *scored, size_t row, struct error_tracker *tracker,
                       bool is_live)
{
    if (!scored->borrowed || row < scored->first_borrowed)
        return;
    const struct model_bundle *serving = scored->serving;
    const size_t width = scored->rows.outputs, values = serving->spec->value_count;
    const double *borrowed = scored->borrowed + (row - scored->first_borrowed) * width;
    double *outputs = scored->outputs + row * width;
    for (size_t v = 0; !isnan(*borrowed) && v < values; v++) {
        struct share_evidence *evidence = &tracker->targets[v].sharing;
        const double share = committee_share(scored->committee, serving, v, evidence);
        if (is_live)
            share_evidence_add(evidence, scored->committee, serving, v,
                               scored->rows.labels + row * width, outputs, borrowed);
        if (share == 0 || !isfinite(outputs[v]))
            continue;
        committee_blend(serving, v, share, borrowed, outputs);
        scored->served_errors[row * values + v] =
            score_error(serving->model, &scored->rows, row, v, outputs);
    }
}
