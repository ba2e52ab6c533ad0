/* What a round found and how it ended, or an adoption or a rollback: one entry of a model's
 * history. protocol/reports.h has it as JSON. */
#ifndef TRAIN_ROUND_REPORT_H
#define TRAIN_ROUND_REPORT_H

#include "features/dataset.h"
#include "model/blend.h"
#include "model/output_type.h"
#include "train/gate.h"
#include "train/runner.h"

/* The value of a number that the report does not have. */
#define REPORT_NONE (-1)

/* A physical parameter of a model's equations, as it was fitted. */
struct fitted_parameter {
    char name[NAME_SIZE];
    double value;
};

struct fitted_parameters {
    bool applies; /* The model has equations. */
    struct fitted_parameter *items;
    size_t count;
};

/* Release `items` with free(). */
int fitted_parameters_of(struct fitted_parameters *parameters, const struct tanhd_model *model,
                         struct error *err);

/* Start from ROUND_REPORT_EMPTY, and release with round_report_free(). It owns what it points to.
 */
struct round_report {
    int64_t time;
    char cause[16];
    struct verdict verdict;
    int64_t version;       /* That serves afterwards. */
    int64_t replaced;      /* By a rollback. */
    struct error *failure; /* NULL unless the round failed. */
    double seconds;

    int64_t rows;
    bool has_window; /* The rows were built here, so the next six are known. */
    struct dataset_loss *losses;
    size_t loss_count;
    int64_t marked, idle;
    int64_t alarmed; /* Rows of a monitor's alarms, and of their run-ups. */
    bool capped;

    int64_t steps, outliers;
    int64_t set_aside, converted;      /* Rows, by the screening. */
    char converted_channel[NAME_SIZE]; /* Empty if none were. */
    struct runner_result *backend;     /* NULL unless it came to training. After a failure, only its
                                          `passed_over` counts. */

    /* Of a model that was promoted. */
    const struct output_type *fit_type; /* NULL for any other. */
    double fit;                         /* As score_fit() gives it. */
    double shares[PRESETS];             /* Of the blend. */
    unsigned presets;                   /* A bit for each that has a share. */
    struct fitted_parameters parameters;
};

#define ROUND_REPORT_EMPTY                                                                         \
    ((struct round_report){.version = REPORT_NONE,                                                 \
                           .replaced = REPORT_NONE,                                                \
                           .seconds = REPORT_NONE,                                                 \
                           .rows = REPORT_NONE,                                                    \
                           .steps = REPORT_NONE})

/* Leaves it empty. */
void round_report_free(struct round_report *report);
/* `copy` is overwritten, and is left empty after a failure. */
int round_report_copy(struct round_report *copy, const struct round_report *report,
                      struct error *err);

void round_report_set_cause(struct round_report *report, int64_t time, const char *cause);
int round_report_set_window(struct round_report *report, const struct dataset *dataset,
                            struct error *err);
int round_report_set_backend(struct round_report *report, const struct runner_result *backend,
                             struct error *err);
/* Makes the verdict a failure with this cause. If memory is short, the reason has it instead. */
void round_report_fail(struct round_report *report, const struct error *cause);

/* Writes, for people: "12 of 30; rows left out: 5 lack the input AT". */
void round_report_describe_rows(const struct round_report *report, int64_t needed, char *text,
                                size_t size);

#endif
