#include "learn/population.h"

#include <math.h>

#include "base/array.h"

const struct kind population_kinds[KINDS] = {
    /* Smooth, and remembers what has left the window. */
    [KIND_STEADY] = {"steady", .continues = true, .steps = 0.75, .rate = 1, .decay = 0.2F},
    /* For clean data with fine detail. */
    [KIND_SHARP] = {"sharp", .continues = true, .starts_steep = true, .steps = 1, .rate = 1.4,
                    .decay = 0.005F},
    /* For when what the others remember is no longer true. */
    [KIND_FRESH] = {"fresh", .steps = 0.5, .rate = 1, .decay = 0.2F},
    /* For a machine that drifts. */
    [KIND_RECENT] = {"recent", .continues = true, .steps = 0.5, .rate = 1, .decay = 0.3F,
                     .half_life = 0.2},
    /* For few rows, and for conditions beyond those seen. */
    [KIND_LINEAR] = {"linear", .half_life = 0.15},
};

enum kind_id population_kind(size_t member, size_t networks)
{
    /* Sharp networks differ most among themselves, and so gain most from being averaged. */
    static const enum kind_id turns[] = {KIND_STEADY, KIND_SHARP, KIND_FRESH, KIND_RECENT,
                                         KIND_SHARP};
    return member < networks ? turns[member % ARRAY_LENGTH(turns)] : KIND_LINEAR;
}

void population_weigh_rows(const struct kind *kind, float *weights, size_t rows)
{
    const double growth = exp2(1 / (kind->half_life * (double)rows));
    double weight = (double)rows * (growth - 1) / (pow(growth, (double)rows) - 1);
    for (size_t row = 0; row < rows; row++, weight *= growth)
        weights[row] = (float)weight;
}
