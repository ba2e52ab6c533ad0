/* The gate: whether one model is clearly worse than another on the same labels.
 *
 * This is a champion and challenger test. Both predict the same rows, and their absolute errors are
 * compared in pairs, as in a paired t-test. The benefit of the doubt goes to the newer model, since
 * it has learned from newer rows. The same test, on live labels, decides on a rollback. */
#ifndef TRAIN_GATE_H
#define TRAIN_GATE_H

#include <stdbool.h>

#include "base/error.h"
#include "features/dataset.h"
#include "features/source.h"
#include "model/model_bundle.h"

#define GATE_FEWEST_ROWS 8
#define GATE_UNJUDGED "sound, with too few unseen rows to compare it on"

/* One target's errors on the same labels. Start from {0}. Sums of absolute errors or, for classes,
 * counts of wrong ones. */
struct paired_errors {
    double rows;
    double candidate, incumbent;
    double squares; /* Of the differences between the two. */
};

/* Adds each side's error, as score_errors() gives it. Here and below, `usual` is the incumbent's.
 */
void paired_errors_add(struct paired_errors *pair, const struct target_stats *usual,
                       double candidate, double incumbent);
/* Whether live labels speak so clearly against the candidate that the incumbent should return. */
bool paired_errors_calls_for_rollback(const struct paired_errors *pair,
                                      const struct target_stats *usual);
/* Whether they lean that way, but are too few to tell. */
bool paired_errors_is_in_doubt(const struct paired_errors *pair, const struct target_stats *usual);

enum verdict_outcome {
    VERDICT_PROMOTED,
    VERDICT_REFUSED,
    VERDICT_ROLLED_BACK,
    VERDICT_FAILED,
    VERDICT_OUTCOMES
};

extern const char *const verdict_names[VERDICT_OUTCOMES]; /* As `history` spells them. */

struct verdict {
    enum verdict_outcome outcome;
    char reason[2048];
    bool is_deferred; /* Refused only because it has yet to show itself better. */
    /* The comparison behind it: of several targets, the one that went worst. */
    struct verdict_scores {
        int64_t rows; /* 0 if nothing was compared. */
        char target[NAME_SIZE], metric[16];
        double candidate, incumbent; /* Mean errors. */
    } scores;
};

void verdict_set(struct verdict *verdict, enum verdict_outcome outcome, const char *reason);
/* The verdict that undoes a promotion. */
struct verdict verdict_of_rollback(const struct paired_errors *pair,
                                   const struct feature_spec *spec, size_t target);

/* How many of the dataset's newest rows lie a horizon or more past all that the model learned. */
size_t gate_unseen_rows(const struct model_bundle *bundle, const struct dataset *dataset);

/* What a candidate must show to replace a *senior* incumbent: one that was adopted, or has learned
 * from far more rows. Such a one gets the benefit of the doubt. */
struct seniority {
    const char *why; /* "was adopted". NULL if the incumbent is not senior. */
    /* To be better on, or 0 if no number will do. A few do if the incumbent fails badly. */
    size_t enough_rows;
};

#define GATE_FEWEST_AGAINST_SENIOR 16

/* The verdict when there are too few rows to judge on, or they have not shown that. */
void verdict_defer(struct verdict *verdict, const struct seniority *seniority);

/* Judges a model that has not learned from `rows` against an incumbent that has not either.
 * `incumbent_rows` are the same rows with its features. */
int gate_judge(struct verdict *verdict, const struct tanhd_model *candidate,
               const struct model_bundle *incumbent, const struct seniority *seniority,
               const struct dataset *rows, const struct dataset *incumbent_rows, struct error *err);

/* Judges a model that was made elsewhere, on the newest rows up to `now`. Both sides have the same
 * labels, but may read different inputs. */
int gate_judge_adopted(struct verdict *verdict, const struct model_bundle *candidate,
                       const struct model_bundle *incumbent, const struct sample_source *source,
                       int64_t now, struct error *err);

#endif
