/* Breaks in a wandering sensor's values. The random numbers start from SEED. */
#include <stdlib.h>

#include "expect.h"
#include "train/breaks.h"

#define SEED 7

enum {
    ROWS = 5000
};

static double values[ROWS];
static size_t found[ROWS];

static void wander(double mean)
{
    srand48(SEED);
    double state = 0;
    for (size_t row = 0; row < ROWS; row++) {
        state = 0.9 * state + sqrt(-2 * log(1 - drand48())) * cos(2 * M_PI * drand48());
        values[row] = mean + state;
    }
}

static void rescale(size_t first, size_t end, double gain, double offset)
{
    for (size_t row = first; row < end; row++)
        values[row] = values[row] * gain + offset;
}

/* Lists the breaks in `found`, and returns how many there are. */
static size_t find(void)
{
    const struct dataset dataset = {.count = ROWS, .inputs = 1, .features = values};
    bool is_break[ROWS] = {0};
    struct error err;
    const int has_any = breaks_find(&dataset, 0, is_break, &err);
    size_t count = 0;
    for (size_t row = 0; row < ROWS; row++)
        if (is_break[row])
            found[count++] = row;
    assert_int_equal(has_any, count > 0);
    return count;
}

static void a_sound_sensor_a_switch_and_a_constant_have_none(void **state)
{
    (void)state;
    wander(50);
    assert_int_equal(find(), 0);
    for (size_t row = 0; row < ROWS; row++)
        values[row] = row / 100 % 2 == 1;
    assert_int_equal(find(), 0);
    rescale(0, ROWS, 0, 3);
    assert_int_equal(find(), 0);
}

static void a_jump_is_found_at_its_very_row(void **state)
{
    (void)state;
    const double units[][2] = {{1, 273.15}, {1e3, 0}, {1e-3, 0}, {1e9, 0}};
    for (size_t i = 0; i < 4; i++) {
        wander(50);
        rescale(3000, 3100, units[i][0], units[i][1]);
        assert_int_equal(find(), 2);
        assert_int_equal(found[0], 3000);
        assert_int_equal(found[1], 3100);
    }
}

static void smaller_steps_are_found_without_a_jump(void **state)
{
    (void)state;
    wander(0);
    rescale(4900, ROWS, 0.3, 0);
    assert_int_equal(find(), 1);
    assert_in_range(found[0], 4890, 4910);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_sensor_a_switch_and_a_constant_have_none),
        cmocka_unit_test(a_jump_is_found_at_its_very_row),
        cmocka_unit_test(smaller_steps_are_found_without_a_jump),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
