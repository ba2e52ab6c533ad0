/* Borrowing from the models of like machines, the *peers*.
 *
 * A few peers form a committee. Its answer is the winsorised mean of theirs, so one that is far off
 * moves little. That answer is blended with the local model's. The share follows from labels that
 * came after the local model was trained: held-back rows would flatter a model that has learned
 * their neighbours. */
#ifndef EVALUATE_COMMITTEE_H
#define EVALUATE_COMMITTEE_H

#include "features/source.h"
#include "model/model_bundle.h"

#define MOST_PEERS 32 /* Of one model. */

/* It owns nothing. The members all have the same labels, but may have other features. */
struct committee {
    const struct model_bundle *members[MOST_PEERS];
    size_t count;
    /* [values]: its mean error on this machine's newest rows. NULL while there are too few to
     * choose members by. Its answer is then the median, and has no share beside a local model. */
    const double *errors;
    bool is_corrected; /* Each label corrects the very next prediction. See struct losses. */
};

/* Writes a model's outputs for the rows of these times, which ascend by whole steps. `outputs` is
 * [count][outputs], and has NaN throughout a row that lacks a feature or has no sane result. */
int committee_ask_peer(const struct model_bundle *peer, const int64_t *times, size_t count,
                       const struct sample_source *source, double *outputs, struct error *err);
/* The same for the committee. */
int committee_ask(const struct committee *committee, const int64_t *times, size_t count,
                  const struct sample_source *source, double *outputs, struct error *err);

/* Sets all of one row's outputs to NaN unless each is finite, with room for sums. */
void committee_screen(double *outputs, size_t count);

/* Combines `count` answers that lie `stride` apart, leaving out those that are NaN: by the median,
 * unless they come from a committee that `is_ranked`. With none, the result is NaN. */
void committee_combine(const struct feature_spec *spec, bool is_ranked, const double *answers,
                       size_t count, size_t stride, double *combined);

/* The median absolute deviation of one output of such answers. */
double committee_disagreement(const double *answers, size_t count, size_t stride, size_t output);

/* The mean losses of one way to predict one value. Start from {0}.
 *
 * A correction takes out what the last error had in common with the next, and leaves the change
 * between them. Whether the last label will have come in time is not known, so the score that
 * counts is a geometric mean of both cases, in which the corrected one counts twice. */
struct losses {
    double error;  /* Absolute or, for classes, the Brier score. */
    double change; /* Of the error, from one label to the next. */
};

double losses_score(struct losses losses, bool is_corrected);

/* The Brier score of `outputs`, moved towards `borrowed` by a share. */
double committee_brier(const struct feature_spec *spec, const double *outputs,
                       const double *borrowed, double share, const double *labels);

#define SHARES_TRIED 5 /* From 0 to 1, in even steps. */

/* How blends would have done on the live labels of one value. Start from {0}. It holds no pointer.
 */
struct share_evidence {
    double labels; /* That it rests on. Old ones are forgotten. */
    struct losses tried[SHARES_TRIED];
    double last_errors[SHARES_TRIED];
    double ranked_error; /* The committee's item of `errors`, when the last label came. */
};

/* The committee's share of a value, from 0 to 1, beside the model `local`. */
double committee_share(const struct committee *committee, const struct model_bundle *local,
                       size_t value, const struct share_evidence *evidence);

/* Moves one value of the local model's `outputs` towards the committee's, by the share. */
void committee_blend(const struct model_bundle *local, size_t value, double share,
                     const double *borrowed, double *outputs);

/* Takes in one row. */
void share_evidence_add(struct share_evidence *evidence, const struct committee *committee,
                        const struct model_bundle *local, size_t value, const double *labels,
                        const double *own, const double *borrowed);

/* What still holds of the evidence on `previous` once `local` has taken its place. */
struct share_evidence share_evidence_inherit(struct share_evidence evidence,
                                             const struct model_bundle *previous,
                                             const struct model_bundle *local);

#endif
