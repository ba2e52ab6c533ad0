/* A summary of the window that a model learned, by which the next round tells whether those rows
 * still stand. Weights, shares and expected errors are handed on from round to round, and must not
 * outlive rows that have been erased, marked or corrected. The summary travels in the model file,
 * so this holds across restarts and rollbacks, and whatever has changed the rows. */
#ifndef MODEL_EVIDENCE_H
#define MODEL_EVIDENCE_H

#include <stddef.h>
#include <stdint.h>

#include <jansson.h>
#include <tanhd/model.h>

#include "features/dataset.h"

#define EVIDENCE_BLOCKS 16

/* The window's rows at times from `first` to `last`. */
struct evidence_block {
    int64_t first, last;
    int64_t rows;
    int64_t learned; /* Those that were not set aside. */
    double sum;      /* Of all their values, standardised. */
};

/* All zero for a model that has no summary, whose rows are taken to stand. */
struct evidence {
    struct evidence_block blocks[EVIDENCE_BLOCKS];
    size_t count;
};

/* `learned` is a part of `window`. Of `parts`, only the offsets and scales are read. */
void evidence_record(struct evidence *evidence, const struct dataset *window,
                     const struct dataset *learned, const struct tanhd_model_parts *parts);

enum evidence_state {
    EVIDENCE_STANDS,    /* Rows may have been added, or have left the window by age. */
    EVIDENCE_REVISED,   /* Their values have changed by much, or they are now set aside. */
    EVIDENCE_WITHDRAWN, /* Some are gone. */
};

/* Compares with the next round's rows. `parts` are those of the model that has the evidence. */
enum evidence_state evidence_check(const struct evidence *evidence, const struct dataset *window,
                                   const struct dataset *learned,
                                   const struct tanhd_model_parts *parts);

json_t *evidence_to_json(const struct evidence *evidence);
/* What is not a summary, NULL too, gives none. */
void evidence_from_json(struct evidence *evidence, json_t *json);

#endif
