/* Feeds an error tracker with the labelled rows that come while one version serves.
 *
 * What it finds follows from a checkpoint and the samples since, however they were spread over the
 * calls. So a late label is put in its place, and a restart changes no prediction. */
#ifndef EVALUATE_EVALUATOR_H
#define EVALUATE_EVALUATOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <jansson.h>

#include "evaluate/eval_snapshot.h"
#include "features/source.h"

#define EVALUATOR_NO_CHANGE INT64_MAX

struct evaluator; /* Use it from one thread at a time. */

/* The versions to evaluate. They must outlive the evaluator. `predecessor` may be NULL. */
struct evaluator_models {
    const struct model_bundle *serving, *predecessor;
    bool corrects;                     /* The key `correction`. */
    const struct committee *committee; /* With the same labels as `serving`, or NULL. */
};

/* Each returns an evaluator that the caller releases with evaluator_free(), or NULL. */

/* For a version that begins to serve at `now`. `previous` evaluated the one before, or is NULL. */
struct evaluator *evaluator_start(struct evaluator_models models, const struct evaluator *previous,
                                  const struct sample_source *source, int64_t now,
                                  struct error *err);

/* Goes on from a stored checkpoint, or starts anew if that does not fit. It reports no finding for
 * the labels up to `now`. */
struct evaluator *evaluator_resume(struct evaluator_models models, const void *checkpoint,
                                   size_t size, const struct sample_source *source, int64_t now,
                                   struct error *err);

void evaluator_free(struct evaluator *evaluator); /* Accepts NULL. */

/* Replaces the committee of its models. If it had none, the next update tries the new one on the
 * labels since the checkpoint. */
void evaluator_set_committee(struct evaluator *evaluator, const struct committee *committee);

/* Takes in the labels up to `now`, and adds what is news to `findings`, unless that is NULL.
 * `changed` is the earliest time of a sample that has come since the last call. After a failure,
 * free it. */
int evaluator_update(struct evaluator *evaluator, const struct sample_source *source, int64_t now,
                     int64_t changed, struct findings *findings, struct error *err);

/* Call this before an update if samples from this time on have been erased, marked or unmarked.
 * What labels since then have taught is then worked out anew. Returns 1 if that has replaced the
 * checkpoint, or 0, or -1, after which the evaluator must be freed. */
int evaluator_withdraw(struct evaluator *evaluator, const struct sample_source *source, int64_t now,
                       int64_t from, struct error *err);

/* Renews the snapshot's `channels`. */
int evaluator_check_channels(struct evaluator *evaluator, const struct sample_source *source,
                             int64_t now, struct error *err);

/* These are valid until the next call that changes the evaluator. */
const struct eval_snapshot *evaluator_snapshot(const struct evaluator *evaluator);
const struct error_tracker *
evaluator_checkpoint(const struct evaluator *evaluator); /* It seldom moves. */

/* Whether the serving version has done clearly worse than its predecessor. If so, fills in why. */
bool evaluator_calls_for_rollback(const struct evaluator *evaluator, struct verdict *verdict);

/* Whether it leans that way on too few labels. The next version must then be given this one's
 * predecessor, and goes on with the same comparison: frequent rounds would otherwise never finish
 * one. */
bool evaluator_is_in_doubt(const struct evaluator *evaluator);

#endif
