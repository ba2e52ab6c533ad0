/* A model's row definition, made from INI text, and samples for it. */
#ifndef TESTS_ROW_FIXTURE_H
#define TESTS_ROW_FIXTURE_H

#include <stdio.h>
#include <stdlib.h>

#include "base/times.h"
#include "config/settings.h"
#include "expect.h"
#include "features/dataset.h"
#include "features/live_row.h"
#include "features/sample_set.h"

#define GAP NAN

struct fixture {
    struct settings *settings;
    const struct feature_spec *spec;
    struct sample_set *set;
    struct sample_source source; /* Counts the samples that it gives. */
    size_t visits;
    struct live_row *live;
    struct dataset dataset;
    struct error err;
};

/* `text` follows "[model m]". Release the result with fixture_close(). */
struct fixture *fixture_open(const char *text);
void fixture_close(struct fixture *fixture);

void add_number(struct fixture *fixture, const char *channel, double seconds, double number);
void add_word(struct fixture *fixture, const char *channel, double seconds, const char *word);

/* NULL, with fixture->err, if an input is missing. */
const double *features_at(struct fixture *fixture, double seconds);

const struct dataset *build_window(struct fixture *fixture, struct window_size size, int64_t now);

#define expect_values(got, ...)                                                                    \
    expect_all_near(got, (const double[]){__VA_ARGS__},                                            \
                    sizeof((const double[]){__VA_ARGS__}) / sizeof(double))
void expect_all_near(const double *got, const double *want, size_t count);

#endif
