/* The peers' part of one prediction. Each member of the committee builds its own features, and one
 * that lacks any is left out. One thread at a time may have it. */
#ifndef MODELS_BORROWING_H
#define MODELS_BORROWING_H

#include "models/registry.h"

/* The arguments of live_row_build(). */
struct row_question {
    struct sample_source source;
    int64_t time;
    const struct row_override *overrides;
    size_t override_count;
};

struct borrowing {
    struct fleet *fleet;
    double share;                  /* The mean of `shares`. */
    bool has_answered[MOST_PEERS]; /* By the fleet's index. */
    size_t answered;
    double *combined; /* [outputs] */
    double *answers;  /* [answered][outputs] */
    double shares[];  /* [values] */
};

/* On the loop. *borrowing is NULL if the peers have no share in the row of this time. */
int borrowing_create(struct borrowing **borrowing, const struct model *model, int64_t time,
                     struct error *err);
void borrowing_free(struct borrowing *borrowing); /* Accepts NULL. */

bool borrowing_is_heavy(const struct borrowing *borrowing); /* Too much work for the loop. */

/* It fails only as the source does. */
int borrowing_ask(struct borrowing *borrowing, const struct row_question *question, bool is_on_loop,
                  struct error *err);

/* Blends the answers into the outputs of `local`. If that is a stand-in, they take their place, and
 * it fails if there are none. */
int borrowing_apply(struct borrowing *borrowing, const struct model_bundle *local, double *outputs,
                    struct correction *corrections, struct error *err);

/* Of the stand-in's features: whether each member that has answered has learned no such value. */
bool borrowing_is_out_of_range(const struct borrowing *borrowing, const double *features,
                               size_t feature);

#endif
