/* What a model knows of itself: what it learned from, and how wrong it expects to be. This travels
 * in the model file, as the note "card", and each round hands it on to the next. */
#ifndef MODEL_MODEL_STATS_H
#define MODEL_MODEL_STATS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "features/dataset.h"
#include "model/blend.h"
#include "model/evidence.h"

/* Errors are mean absolute ones or, for classes, the share of wrong ones. */
struct target_stats {
    double error;         /* On rows that the model had not learned. */
    double typical_error; /* The same in the long run, which no bad spell moves much. */
    double width;         /* From a prediction to either end of its interval. */
    double usual;         /* The window's mean label, or the index of its commonest class. */
    double usual_error;   /* Of always predicting that. */
    double resolution;    /* The least change from one label to the next. 0 if they never change. */
};

struct model_stats {
    int64_t through; /* The t of the newest row learned. */
    int64_t rows;
    int64_t doubted_rows; /* Newer ones that were set aside. */
    int64_t rounds;       /* Since its members last started afresh. */
    bool made_up_rounds;  /* They did so in its own round, and took more steps for it. */
    /* The most rows that they have learned in one round, not counting those at rest. */
    int64_t varied_rows;
    struct evidence evidence;
    double coverage;
    struct blend blend;
    double error_rows; /* That `error` and `width` rest on. */
    size_t target_count;
    struct target_stats targets[];
};

/* Each returns statistics that the caller releases with free(), or NULL. */

/* Those of a model that is about to learn from `dataset`, which is not empty. It inherits what
 * `before` has found out, unless that is NULL. */
struct model_stats *model_stats_create(const struct dataset *dataset, double coverage,
                                       const struct model_stats *before, struct error *err);
/* ERROR_BAD_REQUEST, also if `text` is NULL. */
struct model_stats *model_stats_from_json(const char *text, struct error *err);

/* Text that the caller releases with free(), or NULL. */
char *model_stats_to_json(const struct model_stats *stats, struct error *err);

/* Counts the rows that are not at rest, by the measure of these statistics: those outside the
 * narrow band of labels, or the class, that holds most. Returns -1 on failure. */
int64_t model_stats_count_varied(const struct model_stats *stats, const struct dataset *dataset,
                                 struct error *err);

/* Lets old evidence count for less, ahead of new evidence from `new_rows` rows. `later` are rows
 * that the model which had these statistics has not learned. If its errors on them belie the old
 * evidence, little of that is kept. They move the typical error too. */
int model_stats_age(struct model_stats *stats, const struct tanhd_model *model,
                    const struct dataset *later, size_t new_rows, struct error *err);

/* Takes in a model's errors on these rows. */
int model_stats_score(struct model_stats *stats, const struct tanhd_model *model,
                      const struct dataset *rows, struct error *err);

/* An error beyond this is more likely a broken sensor than anything that a model could learn. */
double model_stats_wild_error(const struct target_stats *target);

/* One beyond this is a fault unless it lasts. */
double model_stats_gross_error(const struct target_stats *target);

/* An error below this does not matter, beside how the target varies. */
double model_stats_slight_error(const struct target_stats *target);

#endif
