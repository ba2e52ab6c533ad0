/* Training on a table by the daemon's own recipe, and predicting many rows with intervals.
 *
 * Zero is the default of every optional field here: fill these structures with an initialiser.
 * Any number of threads may call these functions at once. */
#ifndef TANHD_FIT_H
#define TANHD_FIT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <tanhd/error.h>
#include <tanhd/model.h>
#include <tanhd/run.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Labelled rows, oldest first: the newest are held back to measure the error, and some members
 * weigh them most. All values are finite, and in their own units. */
struct tanhd_table {
    size_t rows, inputs, targets;
    const double *features; /* [rows][inputs] */
    const double *labels;   /* [rows][targets] */

    /* 0 to predict numbers. With 2 or more, there is one target, and a label is a class's index. */
    size_t classes;

    /* Optional: nanoseconds since 1970, rising. They tell a daemon that adopts the model which of
     * its rows the model has learned. */
    const int64_t *times;
};

struct tanhd_fit_options {
    /* Keys of the configuration, each as "KEY=VALUE", and then NULL. Those of a model are recipe,
     * layers, members, steps, batch, learning_rate, seed and coverage. Those of [training] are
     * device, precision, threads and gpu_share. Their defaults are the daemon's. */
    const char *const *keys;

    const char *kernel_cache; /* A folder for compiled GPU kernels, made if missing; or NULL. */

    /* Asked on the calling thread between slices of training, which last up to 50 ms. Once it
     * returns true, the fit fails with TANHD_DECLINED. */
    bool (*should_stop)(void *context);
    void *context;
};

struct tanhd_fit_report {
    enum tanhd_backend backend;       /* The one that finished the training. */
    char details[TANHD_MESSAGE_SIZE]; /* Its hardware, precision and libraries, for people. */

    /* Why each faster back end was not used. The code is TANHD_OK unless it was tried. */
    struct tanhd_error passed_over[TANHD_BACKENDS];

    size_t set_aside; /* Rows that were not learned, as they looked like a sensor's fault. */
    size_t converted; /* Rows that were converted, as they looked to be in another unit. */
    size_t outliers;  /* Values that were moved into the range of the others. */
};

/* Runs a model's first round, as the daemon would on the same rows. Returns a model that the caller
 * releases with tanhd_model_free(), or NULL. Nothing is kept of the arguments, and `options` and
 * `report` may be NULL. The same rows and keys on the same back end give the same model. A
 * process that was forked after its parent had trained on the GPU cannot use that.
 *
 * Fails with TANHD_INVALID for bad rows or keys and when training diverges, and with
 * TANHD_UNAVAILABLE when no back end that the keys allow can train. */
struct tanhd_model *tanhd_fit(const struct tanhd_table *table,
                              const struct tanhd_fit_options *options,
                              struct tanhd_fit_report *report, struct tanhd_error *err);

/* Predicts on the CPU from a model that tanhd_fit() or tanhd made. `features` is [rows][inputs].
 * `values` is [rows][outputs], with a number for each target or a probability for each class.
 * `low` and `high` are the ends of each value's interval, and may be NULL; for classes they must
 * be. A row's results do not depend on the other rows. Returns 0 or -1. */
int tanhd_predict_batch(const struct tanhd_model *model, const double *features, size_t rows,
                        double *values, double *low, double *high, struct tanhd_error *err);

/* A model's place in a daemon. */
struct tanhd_model_role {
    const char *config; /* The path of a configuration file. */
    const char *model;  /* The name of one of its [model] sections. */

    /* Optional: the names of the model's features, and of its targets or classes. They must be the
     * section's, in the order that `tanhctl rows` prints. Without them only the counts are checked.
     */
    const char *const *features, *const *outputs;
};

/* Returns a copy of the model with that section's channels, step and other rules for making rows,
 * or NULL. A daemon with the section adopts the copy's file, from tanhd_model_save(). */
struct tanhd_model *tanhd_model_configure(const struct tanhd_model *model,
                                          const struct tanhd_model_role *role,
                                          struct tanhd_error *err);

#ifdef __cplusplus
}
#endif

#endif
