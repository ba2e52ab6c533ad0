/* Looks at the newest samples of a model's channels for what would spoil it without any error
 * message: labels that cannot be used or have stopped, and a sensor that is stuck or far off.
 *
 * All goes by the samples' own times, and is read anew at each check, so a restart loses nothing.
 * A check of healthy channels reads a few samples of each, and none reads more than about a
 * thousand. Only the times in which the machine runs count. */
#ifndef EVALUATE_CHANNEL_CHECKS_H
#define EVALUATE_CHANNEL_CHECKS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "features/source.h"
#include "model/model_bundle.h"

/* What was found of one channel. Of several, it is the first. */
struct channel_fault {
    bool is_found;
    size_t source; /* In the model's spec. */
    size_t read;   /* 0, or 1 more than the index of a stored channel beneath its formula. */
    int64_t since;
    char value[64]; /* The sample at fault, as text. */
};

const char *channel_fault_name(const struct channel_fault *fault, const struct feature_spec *spec);

enum label_defect {
    LABEL_UNKNOWN_CLASS,
    LABEL_OUT_OF_RANGE,
    LABEL_NO_READING,
    LABEL_LACKS_INPUT, /* The channel at fault is that input. */
    LABEL_DEFECTS
};

/* Start from {0}. Holds no pointers. */
struct channel_checks {
    struct channel_fault unusable, stopped, stuck, displaced;
    enum label_defect defect; /* Of the unusable labels. */
    bool is_idle;             /* Nothing is found then. */

    /* Labels that come late, in batches, look stopped until the first batch has come. */
    int64_t silent_until, usual_delay;
};

/* Replaces the findings with those of the samples up to `now`. */
int channel_checks_run(struct channel_checks *checks, const struct model_bundle *serving,
                       const struct sample_source *source, int64_t now, struct error *err);

#endif
