/* The text of formulas, and their values on channels that are functions of time. */
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/names.h"
#include "expect.h"
#include "features/formula_values.h"

/* At minute n: "n" is n, "noise" is irregular and has gaps, and "lab" has a reading each tenth. */
static const char *const names[] = {"n",    "noise", "lab",   "mode",       "gear",
                                    "rate", "none",  "a.b.c", "S1 \"(CO)\""};
static char *modes[] = {"idle", "full load", "7"}, *gears[] = {"1", "2.5", "-1"};

static int look_up(void *context, const char *name, struct formula_operand *operand,
                   struct error *err)
{
    (void)context, (void)err;
    *operand = (struct formula_operand){0};
    while (operand->index < ARRAY_LENGTH(names) && !name_equal(names[operand->index], name))
        operand->index++;
    if (name_equal(name, "mode") || name_equal(name, "gear")) {
        operand->categories = name_equal(name, "mode") ? modes : gears;
        operand->category_count = 3;
    }
    return 0;
}

static double noise_at(int64_t n)
{
    return n % 7 == 3 ? NAN : 1e6 + sin((double)n * 12.9898);
}

static int read_channel(void *context, size_t operand, const int64_t *times, size_t count,
                        struct formula_value *values, struct error *err)
{
    (void)context, (void)err;
    for (size_t i = 0; i < count; i++) {
        assert_true(i == 0 || times[i] <= times[i - 1] - MINUTE);
        const int64_t n = times[i] / MINUTE;
        const double numbers[] = {(double)times[i] / MINUTE,
                                  noise_at(n),
                                  (double)(n - n % 10),
                                  (double)(n % 3),
                                  (double)(n % 3),
                                  4,
                                  NAN,
                                  5,
                                  6};
        values[i] = (struct formula_value){numbers[operand], operand != 2 || n % 10 == 0};
    }
    return 0;
}

static struct formula *compile(const char *text)
{
    struct error err;
    struct formula *formula = formula_compile(text, MINUTE, look_up, NULL, &err);
    expect_success(formula ? 0 : -1, &err);
    return formula;
}

static void read_values(const struct formula *formula, const int64_t *times, size_t count,
                        struct formula_value *values)
{
    struct error err;
    const struct formula_reader reader = {read_channel, NULL};
    expect_success(formula_values(formula, &reader, times, count, values, &err), &err);
}

static struct formula_value value_at(const char *text, int64_t minute)
{
    struct formula *formula = compile(text);
    struct formula_value value;
    read_values(formula, &(int64_t){minute * MINUTE}, 1, &value);
    free(formula);
    return value;
}

static void formulas_are_read_as_in_mathematics(void **unused)
{
    (void)unused;
    static const struct {
        const char *text;
        double value; /* At minute 100. */
    } cases[] = {
        {"n + 2*3 - 8/2/2 - -2^2", 108},
        {"sqrt(n) + abs(-2) + min(n, 1) + max(1, 2) + ln(exp(1)) + cos(pi) + sin(0) + tanh(0)", 15},
        {"sqrt(-n) + (-n)^0.5 + (-n)**2", 1e4},
        {"rate * a.b.c + \"S1 \"\"(CO)\"\"\" + 'N'", 126},
        {"(n > 99) + (n >= 100) + (n < 100) + (n <= 99) + (n == 100) + (n = 1) + (n != 1) + (n <> "
         "100)",
         4},
        {"n > 1 or n > 2 and n > 200", 1},
        {"not n > 200 AND not not rate", 1},
        {"(n > 1) == true and (n < 1) == false", 1},
        {"delay(n, 47m) + delay(n, 0s)", 153},
        {"delay(n, 90s)", 98.5},
        {"mean(n, 4m)", 98.5},
        {"mean(n, 150s) + mean(n, 1s)", 199},
        {"std(n, 2m) + std(rate, 1h)", 0.5},
        {"lowest(n, 1h) + highest(-n, 10 min)", -50},
        {"rate(3 * n, 1h30m)", 0.05},
        {"mean(delay(highest(n, 5m), 10m), 3m)", 89},
        {"mean(n > 97, 10m)", 0.3},
        {"mode == \"Full  Load\" and mode != idle and mode != 7", 1},
        {"delay(mode, 1m) = idle and mode != delay(mode, 1m) and mode == delay(mode, 3m)", 1},
        {"2 * gear + delay(gear, 2m) + (gear == 2.5)", 5},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        const double got = value_at(cases[i].text, 100).number;
        if (!(fabs(got - cases[i].value) <= 1e-9))
            fail_msg("%s is %g, not %g", cases[i].text, got, cases[i].value);
    }
}

static void what_has_no_value_gives_none(void **unused)
{
    (void)unused;
    static const char *const texts[] = {"n + none",       "min(none, n)",   "none > 1",
                                        "not none",       "n < 0 and none", "n or none",
                                        "1/(n - n)",      "log(-n)",        "exp(n^2) > 1",
                                        "mean(none, 1h)", "rate(noise, 6m)"};
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
        if (!isnan(value_at(texts[i], 100).number))
            fail_msg("%s has a value", texts[i]);
    expect_near(value_at("mean(noise, 2m)", 101).number, noise_at(100));
}

static void a_value_is_fresh_only_with_a_reading_of_every_operand(void **unused)
{
    (void)unused;
    static const struct {
        const char *text;
        int64_t minute;
    } cases[] = {
        {"lab - n", 0}, {"mean(lab, 1h)", 0}, {"rate(lab, 3m)", 0}, {"n * delay(lab, 3m)", 3}};
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        for (int64_t minute = 0; minute < 10; minute++)
            assert_int_equal(value_at(cases[i].text, 100 + minute).is_fresh,
                             minute == cases[i].minute);
}

static void windows_agree_with_the_definition(void **unused)
{
    (void)unused;
    for (int64_t minute = -30; minute < 30; minute++) {
        double count = 0, sum = 0, squares = 0, lowest = INFINITY;
        for (int64_t n = minute - 12; n <= minute; n++) {
            const double x = noise_at(n) - 1e6;
            if (!isnan(x))
                count++, sum += x, squares += x * x, lowest = fmin(lowest, x);
        }
        expect_near(value_at("mean(noise - 1e6, 13m)", minute).number, sum / count);
        expect_near(value_at("lowest(noise - 1e6, 13m)", minute).number, lowest);
        expect_near(value_at("std(noise, 13m)", minute).number,
                    sqrt(squares / count - sum * sum / count / count));
    }
}

/* The list has runs, gaps and a change of phase, and is too long for one piece. */
static void a_value_does_not_depend_on_the_others_asked_for(void **unused)
{
    (void)unused;
    enum {
        COUNT = 30000
    };
    static int64_t times[COUNT];
    static struct formula_value values[COUNT];
    times[0] = 1000 * DAY;
    for (size_t i = 1; i < COUNT; i++)
        times[i] = times[i - 1] - (i % 5 ? 1 : 1 + (int64_t)(i % 97)) * MINUTE -
                   (i == COUNT - 100 ? SECOND : 0);
    struct formula *formula = compile("std(mean(noise, 7m), 45m) + mean(rate(noise, 90s), 1h)");
    read_values(formula, times, COUNT, values);
    for (size_t i = 0; i < COUNT; i += 7) {
        struct formula_value alone;
        read_values(formula, &times[i], 1, &alone);
        assert_true(alone.number == values[i].number);
    }
    free(formula);
}

static void a_condition_settles_after_it_turns_true(void **unused)
{
    (void)unused;
    struct error err;
    struct formula *formula =
        formula_compile_condition("n >= 10", 3 * MINUTE, MINUTE, look_up, NULL, &err);
    const int64_t times[] = {13 * MINUTE, 12 * MINUTE, 10 * MINUTE, 9 * MINUTE};
    const double states[] = {FORMULA_TRUE, FORMULA_SETTLING, FORMULA_SETTLING, FORMULA_FALSE};
    struct formula_value values[4];
    read_values(formula, times, 4, values);
    for (size_t i = 0; i < 4; i++)
        expect_near(values[i].number, states[i]);
    free(formula);
}

static void expect_refusal(const char *text, const char *message)
{
    struct error err;
    assert_null(formula_compile(text, MINUTE, look_up, NULL, &err));
    assert_int_equal(err.code, ERROR_CONFIG);
    expect_text_has(err.message, message);
}

static void a_mistake_is_given_its_column(void **unused)
{
    (void)unused;
    static const char *const cases[][2] = {
        {"n + * 2", "column 5 of \"n + * 2\": expected a number, a name or \"(\", not \"*\""},
        {"é n", "column 3 of \"é n\": expected an operator, not \"n\""},
        {"n and or n", "column 7 of \"n and or n\": expected a number, a name"},
        {"n * 0,5", "column 6 of \"n * 0,5\": expected an operator, not a comma"},
        {"1 + avg(n, 5m)", "column 5 of \"1 + avg(n, 5m)\": \"avg\" is none of sqrt,"},
        {"max(n, 10h)", "column 10 of \"max(n, 10h)\": min and max compare two values; over time, "
                        "use highest(x, D)"},
        {"mean(n)", "column 7 of \"mean(n)\": expected a comma and a duration"},
        {"mean(n, 5)", "column 9 of \"mean(n, 5)\": \"5\" is not a duration with a unit"},
        {"delay(n, -5m)", "column 10 of \"delay(n, -5m)\": \"-5m\" is not a duration"},
        {"delay(n, 5m", "column 12 of \"delay(n, 5m\": expected \")\", but the text ends"},
        {"rate(n, 0s)", "rate needs a duration above 0s"},
        {"1 < n < 5", "column 7 of \"1 < n < 5\": join two comparisons with and"},
        {"n + \"a", "column 5 of \"n + \"a\": the quote is not closed"},
        {"n + 1e999", "column 5 of \"n + 1e999\": the number is too large"},
        {"1 + 2", "it reads no channel"},
        {"", "but the text ends"},
        {"1 + delay(mode, 1m)", "column 11 of \"1 + delay(mode, 1m)\": mode has categories, and is "
                                "no number; compare it with one, as in mode == \"idle\""},
        {"mode == idel", "column 9 of \"mode == idel\": expected one of the categories idle, full"},
        {"mode == 1", "expected one of the categories"},
        {"n + mean(n, 70d)",
         "column 5 of \"n + mean(n, 70d)\": this covers more than 100000 steps of 1m"},
        {"mean(mean(n, 40d), 40d)", "covers more than 100000 steps"},
        {"delay(delay(n, 3000d), 3000d)", "more than 10 years back"},
        {"mean(n+n+n+n+n+n+n, 60d)", "one value would take more than 1000000 operations"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        expect_refusal(cases[i][0], cases[i][1]);
}

static void expect_repetition_refused(const char *before, const char *after, int times,
                                      const char *message)
{
    char text[2000] = "";
    for (int i = 0; i <= 2 * times; i++)
        text_append(text, sizeof text, "%s", i < times ? before : i == times ? "n" : after);
    expect_refusal(text, message);
}

static void depth_and_size_are_bounded(void **unused)
{
    (void)unused;
    expect_repetition_refused("(", ")", 100, "nested more than 64 deep");
    expect_repetition_refused("not ", "", 100, "nested more than 64 deep");
    expect_repetition_refused("n+", "", 200, "the limit of 256 names, numbers and operations");
    expect_repetition_refused("rate(", ",1s)", 60, "more than 1000000 operations");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(formulas_are_read_as_in_mathematics),
        cmocka_unit_test(what_has_no_value_gives_none),
        cmocka_unit_test(a_value_is_fresh_only_with_a_reading_of_every_operand),
        cmocka_unit_test(windows_agree_with_the_definition),
        cmocka_unit_test(a_value_does_not_depend_on_the_others_asked_for),
        cmocka_unit_test(a_condition_settles_after_it_turns_true),
        cmocka_unit_test(a_mistake_is_given_its_column),
        cmocka_unit_test(depth_and_size_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
