#include "model/member_preset.h"

#include <math.h>

#include "base/array.h"

const struct member_preset population_kinds[PRESETS] = {
    /* Smooth, and remembers what has left the window. */
    [PRESET_STEADY] = {"steady", .continues = true, .steps = 0.75, .rate = 1, .decay = 0.2F},
    /* For clean data with fine detail. */
    [PRESET_SHARP] = {"sharp", .continues = true, .starts_steep = true, .steps = 1, .rate = 1.4,
                      .decay = 0.005F},
    /* For when what the others remember is no longer true. */
    [PRESET_FRESH] = {"fresh", .steps = 0.5, .rate = 1, .decay = 0.2F},
    /* For a machine that drifts. */
    [PRESET_RECENT] = {"recent", .continues = true, .steps = 0.5, .rate = 1, .decay = 0.3F,
                       .half_life = 0.2},
    /* For few rows, and for conditions beyond those seen. */
    [PRESET_LINEAR] = {"linear", .half_life = 0.15},
};

enum preset_id member_preset(size_t member, size_t networks)
{
    /* Sharp networks differ most among themselves, and so gain most from being averaged. */
    static const enum preset_id turns[] = {PRESET_STEADY, PRESET_SHARP, PRESET_FRESH, PRESET_RECENT,
                                           PRESET_SHARP};
    return member < networks ? turns[member % ARRAY_LENGTH(turns)] : PRESET_LINEAR;
}

void member_preset_weigh_rows(const struct member_preset *kind, float *weights, size_t rows)
{
    const double growth = exp2(1 / (kind->half_life * (double)rows));
    double weight = (double)rows * (growth - 1) / (pow(growth, (double)rows) - 1);
    for (size_t row = 0; row < rows; row++, weight *= growth)
        weights[row] = (float)weight;
}
