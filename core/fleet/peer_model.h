/* The model file of a like machine, which is untrusted input.
 *
 * Of its feature spec, only the choice of inputs, lags and summaries is taken. What a channel's
 * name means is left to this machine's configuration, and so are the condition and the time zone.
 * Machines may thus differ in wiring and calibration, and no formula of a peer's is ever run. */
#ifndef FLEET_PEER_MODEL_H
#define FLEET_PEER_MODEL_H

#include "model/model_bundle.h"

#define PEER_MOST_BYTES 1000000
#define PEER_NAME_SIZE 129

/* The model that a peer's must suit, as it is configured. */
struct peer_rules {
    struct feature_spec *spec;
    struct tanhd_graph *graph;
    size_t members;
};

/* Fails with ERROR_BAD_REQUEST for a kind of model that cannot have peers. */
int peer_check_kind(const struct feature_spec *spec, struct error *err);
int peer_check_name(const char *name, struct error *err);
int peer_check_size(size_t bytes, struct error *err); /* ERROR_TOO_LARGE. */

/* Returns a bundle that the caller releases with model_bundle_free(), or NULL with the reason why
 * the file is of no use here. The work of predicting with it is bounded. */
struct model_bundle *peer_model_load(const void *file, size_t size, const struct peer_rules *rules,
                                     struct error *err);

/* About how many multiplications one prediction is worth, leaving convolutions aside. */
int64_t peer_model_work(const struct model_bundle *peer);

#endif
