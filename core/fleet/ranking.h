/* Tries peers on this machine's own rows: which of them form the committee, and which machine is
 * unlike the rest. It follows from the samples alone, and keeps nothing from call to call. */
#ifndef FLEET_RANKING_H
#define FLEET_RANKING_H

#include "evaluate/committee.h"
#include "evaluate/eval_snapshot.h"

#define RANKING_FEWEST_ROWS 8 /* To choose by. With fewer, all peers are members. */

/* Errors and distances are those of the first target, or NaN if there are too few rows to tell. */
struct peer_score {
    double error;    /* Mean absolute or, for classes, the share of wrong ones. */
    double distance; /* The same against the median of all peers, in place of the labels. */
    bool is_unlike;  /* That is far beyond the others'. */
    bool is_member;
};

struct ranking {
    size_t rows;         /* That have labels. */
    int64_t first, last; /* The times of the oldest and the newest of those labels. */
    size_t compared;     /* The rows that distances rest on, which need have none. */
    struct peer_score peers[MOST_PEERS];
    struct peer_score own; /* Only `distance` and `is_unlike`: of this machine's labels. */
    struct committee committee;

    /* For a model with no version of its own: what the committee says of itself, as a bundle that
     * has no network, and how it has fared on the labels. NULL without a member. */
    struct model_bundle *stand_in;
    struct eval_snapshot *snapshot;
};

struct ranking_task {
    const struct feature_spec *spec;         /* As it is configured. */
    double coverage;                         /* Likewise. */
    bool corrects;                           /* Likewise. */
    const struct model_bundle *const *peers; /* Those that are NULL are passed over. */
    size_t count;                            /* Up to MOST_PEERS. */
    const struct sample_source *source;
    int64_t now;
};

/* The peers must outlive the ranking. Release it with ranking_free(), also after a failure. */
int ranking_make(struct ranking *ranking, const struct ranking_task *task, struct error *err);
void ranking_free(struct ranking *ranking); /* Leaves it all zero. */

/* For a model that has MOST_PEERS already: finds the place of the worst, if `candidate` errs less.
 * Otherwise *place is MOST_PEERS. */
int ranking_find_place(const struct ranking_task *task, const struct model_bundle *candidate,
                       size_t *place, struct error *err);

#endif
