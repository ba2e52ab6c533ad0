/* The text of a formula, a condition or an equation. A refusal has its column. What is accepted
 * reads no later step than its own and none beyond its reach, and has the same value alone as among
 * others. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <tanhd/dynamics.h>

#include "features/formula_values.h"
#include "fuzz.h"

#define MOST_WORK_TRIED 20000 /* More would only cost time. */

/* A name's first letter says what it is. */
static int look_up(void *context, const char *name, struct formula_operand *operand,
                   struct error *err)
{
    (void)context, (void)err;
    static char *modes[] = {"idle", "full load", "7"}, *gears[] = {"1", "2.5", "-1"};
    *operand = (struct formula_operand){.index = (unsigned char)*name};
    if (*name == 'm' || *name == 'g') {
        operand->categories = *name == 'm' ? modes : gears;
        operand->category_count = 3;
    }
    return 0;
}

static int read_operand(void *context, size_t operand, const int64_t *times, size_t count,
                        struct formula_value *values, struct error *err)
{
    (void)err;
    const int64_t *earliest = context;
    for (size_t i = 0; i < count; i++) {
        REQUIRE(times[i] >= *earliest && times[i] <= (i ? times[i - 1] - MINUTE : FUZZ_NOW));
        const size_t n = (size_t)(times[i] / MINUTE) + operand;
        const double number = operand == 'm' || operand == 'g' ? (double)(n % 3) : sin((double)n);
        values[i] = (struct formula_value){n % 11 ? number : NAN, n % 2};
    }
    return 0;
}

static void evaluate(const struct formula *formula)
{
    const int64_t times[] = {FUZZ_NOW, FUZZ_NOW - MINUTE, FUZZ_NOW - HOUR, FUZZ_NOW - DAY - 1};
    int64_t earliest = times[3] - formula->cost.back;
    const struct formula_reader reader = {read_operand, &earliest};
    struct formula_value values[4], alone;
    struct error err;
    REQUIRE_OK(formula_values(formula, &reader, times, 4, values, &err) == 0, err.message);
    for (size_t i = 0; i < 4; i++) {
        earliest = times[i] - formula->cost.back;
        REQUIRE_OK(formula_values(formula, &reader, &times[i], 1, &alone, &err) == 0, err.message);
        REQUIRE(!isinf(alone.number) && alone.is_fresh == values[i].is_fresh);
        REQUIRE(isnan(alone.number) ? isnan(values[i].number) : alone.number == values[i].number);
    }
}

static void try_as_equation(const char *text)
{
    const struct tanhd_dynamics dynamics = {"x", "p1, p2", "x", "", text, NULL, 1, 1, 1, 1};
    struct tanhd_error err = {0};
    struct tanhd_graph *graph = tanhd_dynamics_parse(&dynamics, &err);
    REQUIRE(graph || (err.code == TANHD_INVALID && *err.message));
    tanhd_graph_free(graph);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_text(data, size);
    struct error err = {0};
    struct formula *formula =
        size % 4 ? formula_compile(text, MINUTE, look_up, NULL, &err)
                 : formula_compile_condition(text, 5 * MINUTE, MINUTE, look_up, NULL, &err);
    try_as_equation(text);
    free(text);
    if (!formula) {
        REQUIRE(err.code == ERROR_CONFIG && strncmp(err.message, "column ", 7) == 0);
        return 0;
    }
    fuzz_count_accepted();
    if (formula->cost.work <= MOST_WORK_TRIED)
        evaluate(formula);
    free(formula);
    return 0;
}
