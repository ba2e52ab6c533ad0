/* Each row is near to or far from what the reference expects. A hidden Markov model with two
 * states, decoded by the Viterbi algorithm, joins the far rows into stretches. */
#include "train/odd_rows.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "model/score.h"
#include "train/row_profile.h"

/* The chance of a far row within an odd stretch, and outside one; a classifier's are WRONG_IF_ODD
 * and twice its usual error. A change of state costs SWITCH_COST in log-likelihood, which three far
 * rows repay. */
#define FAR_IF_ODD 0.7
#define WRONG_IF_ODD 0.4
#define FAR_IF_USUAL 0.02
#define SWITCH_COST 5

#define FIRST_LOOK_STRIDE 4 /* Rows between two near ones this far apart count as near. */
#define ODD_SPELL_PART 4

/* In spans of the learned range beyond that. A feature that is outside makes its row far at an
 * error of only OUTSIDE_LEVELS, and one that is wild at any. A classifier is often right by chance,
 * so there a displaced one does too. */
#define OUTSIDE_SPANS 0.25
#define WILD_SPANS 10
#define OUTSIDE_LEVELS 2

static bool is_far(const struct reference *reference, const struct dataset *rows, size_t row,
                   struct misfit misfit)
{
    double spans = reference->type->is_categorical ? ODD_ROWS_DISPLACED_SPANS : WILD_SPANS;
    if (misfit.error > OUTSIDE_LEVELS)
        spans = OUTSIDE_SPANS;
    for (size_t c = 0; c < rows->inputs; c++)
        if (reference_is_beyond(reference, c, row_value(rows, row, c), spans))
            return true;
    return misfit.is_far;
}

bool odd_rows_is_far(const struct reference *reference, const struct dataset *rows, size_t row)
{
    return is_far(reference, rows, row, reference_misfit(reference, rows, row));
}

/* Of every FIRST_LOOK_STRIDE rows, and of the last. */
static void take_first_look(const struct reference *reference, const struct dataset *rows,
                            bool *far)
{
    for (size_t row = 0; row < rows->count;) {
        struct misfit misfits[REFERENCE_ROWS];
        const size_t left = (rows->count - row + FIRST_LOOK_STRIDE - 1) / FIRST_LOOK_STRIDE;
        const size_t count = left < REFERENCE_ROWS ? left : REFERENCE_ROWS;
        reference_misfits(reference, rows, row, FIRST_LOOK_STRIDE, count, misfits);
        for (size_t i = 0; i < count; i++, row += FIRST_LOOK_STRIDE)
            far[row] = is_far(reference, rows, row, misfits[i]);
    }
    far[rows->count - 1] = odd_rows_is_far(reference, rows, rows->count - 1);
}

static void find_far_rows(const struct reference *reference, const struct dataset *rows, bool *far)
{
    const size_t end = rows->count;
    memset(far, false, end);
    take_first_look(reference, rows, far);
    for (size_t row = 0, next; row + 1 < end; row = next) {
        next = row + FIRST_LOOK_STRIDE < end ? row + FIRST_LOOK_STRIDE : end - 1;
        for (size_t between = row + 1; (far[row] || far[next]) && between < next; between++)
            far[between] = odd_rows_is_far(reference, rows, between);
    }
}

/* Turns `is_odd` from the far rows into the likeliest states. With two states, it is enough to
 * follow by how much the best path into the odd one leads. */
static int decode_states(const struct reference *reference, bool *is_odd, size_t count,
                         struct error *err)
{
    double *leads = calloc(count, sizeof *leads);
    if (!leads)
        return error_no_memory(err);
    const bool has_classes = reference->type->is_categorical;
    const double if_usual =
        has_classes ? fmin(2 * reference->levels[0], WRONG_IF_ODD) : FAR_IF_USUAL;
    const double if_odd = has_classes ? fmax(WRONG_IF_ODD, 2 * if_usual) : FAR_IF_ODD;
    const double for_far = log(if_odd / if_usual), for_near = log((1 - if_odd) / (1 - if_usual));
    double lead = -SWITCH_COST;
    for (size_t row = 0; row < count; row++) {
        lead = fmax(-SWITCH_COST, fmin(lead, SWITCH_COST));
        leads[row] = lead += is_odd[row] ? for_far : for_near;
    }
    bool state = lead > SWITCH_COST / 2.0;
    for (size_t row = count; row-- > 0;) {
        state = fabs(leads[row]) > SWITCH_COST ? leads[row] > 0 : state;
        is_odd[row] = state;
    }
    free(leads);
    return 0;
}

/* A class that has frozen is right now and then, like a stopped clock. So a spell of one class is
 * odd as a whole if over one row in ODD_SPELL_PART is. */
static void join_spells(const struct dataset *rows, bool *is_odd)
{
    for (size_t first = 0, end = 0; first < rows->count; first = end) {
        size_t odd = 0;
        while (end < rows->count && score_label(rows, end, 0) == score_label(rows, first, 0))
            odd += is_odd[end++];
        if (odd > (end - first) / ODD_SPELL_PART)
            memset(is_odd + first, true, end - first);
    }
}

/* A forecast follows its target wherever that goes, and may err little after one leap to a wrong
 * level. So labels that have leapt out of the learned range are odd for as long as they stay out. A
 * trend that creeps out is not. */
static void add_leaps(const struct reference *reference, const struct dataset *rows, size_t output,
                      bool *is_odd)
{
    const struct feature *own = feature_spec_own_feature(reference->spec, output);
    if (!own)
        return;
    const size_t feature = (size_t)(own - reference->spec->features);
    const double span =
        reference->parts->input_high[feature] - reference->parts->input_low[feature];
    bool has_leapt = false;
    for (size_t row = 1; row < rows->count; row++) {
        const double label = score_label(rows, row, output);
        has_leapt |= fabs(label - score_label(rows, row - 1, output)) > OUTSIDE_SPANS * span;
        has_leapt &= reference_is_beyond(reference, feature, label, 0);
        is_odd[row] |= has_leapt;
    }
}

int odd_rows_find(const struct reference *reference, const struct dataset *rows, bool *is_odd,
                  struct error *err)
{
    find_far_rows(reference, rows, is_odd);
    if (decode_states(reference, is_odd, rows->count, err))
        return -1;
    if (reference->type->is_categorical)
        join_spells(rows, is_odd);
    for (size_t t = 0; !reference->type->is_categorical && t < reference->spec->target_count; t++)
        add_leaps(reference, rows, t, is_odd);
    return 0;
}
