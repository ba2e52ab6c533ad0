/* Rows with formulas and conditions: their cost, their marks, and what pruning must keep. */
#include "row_fixture.h"

#include "base/array.h"
#include "features/retention.h"

#define STEPS 3000

static const char *const plants[] = {
    "inputs = f, b\ntarget = y\nlags = 0, 3\nwhen = on > 0.5\nsettle = 30s\n",
    "inputs = b\nknown = f\ntarget = g\nhorizon = 20s-40s\nwhen = lowest(on, 25s) and b > -2\n",
    "inputs = a\ntarget = g\ntarget_lags = 2\n",
    "inputs = f\ntarget = y\nhorizon = 20s\nhistory = 4\nequations = f - y\nwhen = on\n",
};
static const char *const channels[] = {"a", "b", "y", "on"};

static struct fixture *open_plant(size_t index)
{
    char text[512];
    snprintf(text, sizeof text,
             "step = 10s\n%s[channel f]\nformula = delay(h, 47s) + std(b, 2m)\n"
             "[channel h]\nformula = rate(a - b, 35s)\n[channel g]\nformula = delay(y, 5s) - "
             "mean(a, 1m)\n"
             "[channel on]\nhold = 1d\n[channel b]\nstamp = start\n",
             plants[index]);
    return fixture_open(text);
}

/* Samples come at odd times and with gaps. "on" is sent only when it changes. */
static void add_samples(struct fixture *f, double until, const struct spans *kept)
{
    for (size_t c = 0; c < ARRAY_LENGTH(channels); c++) {
        unsigned seed = (unsigned)c + 1;
        double time = 0;
        for (int i = 0; time <= until; i++) {
            const double next = time + 1 + rand_r(&seed) % (c == 3 ? 900 : 14);
            const double noise = rand_r(&seed) % 400 ? rand_r(&seed) / (double)RAND_MAX : GAP;
            bool is_kept = !kept;
            for (size_t k = 0; kept && k < kept[c].count; k++)
                is_kept |= kept[c].items[k].from <= (int64_t)next * SECOND &&
                           (int64_t)time * SECOND <= kept[c].items[k].to;
            if (is_kept)
                add_number(f, channels[c], time, c == 3 ? i % 2 : noise);
            time = next;
        }
    }
}

static void expect_same(const double *got, const double *want, size_t count)
{
    assert_non_null(got);
    for (size_t i = 0; got && i < count; i++)
        assert_true(isnan(want[i]) ? isnan(got[i]) : got[i] == want[i]);
}

static struct dataset take_window(struct fixture *f, size_t rows)
{
    const struct dataset dataset = *build_window(f, (struct window_size){.rows = rows}, INT64_MAX);
    f->dataset = (struct dataset){0};
    assert_int_equal(dataset.count, rows);
    return dataset;
}

static void a_live_row_is_its_training_row_and_needs_no_later_sample(void **state)
{
    (void)state;
    for (size_t plant = 0; plant < ARRAY_LENGTH(plants); plant++) {
        struct fixture *f = open_plant(plant);
        add_samples(f, STEPS * 10, NULL);
        struct dataset rows = take_window(f, 500);
        const bool reads_ahead = f->spec->known_count > 0;
        for (size_t row = 0; row < rows.count; row++) {
            const double time = (double)rows.times[row] / SECOND;
            if (row % 50 == 0) {
                fixture_close(f);
                f = open_plant(plant);
                add_samples(f, reads_ahead ? time + 40 : time, NULL);
            } else if (row % 50 == 1) {
                add_samples(f, STEPS * 10, NULL);
            }
            expect_same(features_at(f, time), rows.features + row * rows.inputs, rows.inputs);
        }
        dataset_free(&rows);
        fixture_close(f);
    }
}

static void what_is_retained_makes_the_same_rows(void **state)
{
    (void)state;
    for (size_t plant = 0; plant < ARRAY_LENGTH(plants); plant++) {
        struct fixture *f = open_plant(plant);
        add_samples(f, STEPS * 10, NULL);
        struct dataset before = take_window(f, 300);
        struct spans labels = {0}, kept[ARRAY_LENGTH(channels)] = {0};
        const struct window_size window = {.rows = 300};
        expect_success(
            retention_find_labels(&labels, f->spec, &window, INT64_MAX, &f->source, &f->err),
            &f->err);
        for (size_t c = 0; c < ARRAY_LENGTH(channels); c++)
            expect_success(
                retention_add(&kept[c], channels[c], 0, f->spec, &labels, &f->source, &f->err),
                &f->err);
        assert_true(labels.items[0].from > 5 * SECOND * STEPS);
        fixture_close(f);

        f = open_plant(plant);
        add_samples(f, STEPS * 10, kept);
        struct dataset after = take_window(f, 300);
        assert_memory_equal(after.times, before.times, 300 * sizeof *after.times);
        expect_same(after.features, before.features, 300 * after.inputs);
        expect_same(after.labels, before.labels, 300 * after.outputs);
        for (size_t c = 0; c < ARRAY_LENGTH(channels); c++)
            spans_free(&kept[c]);
        spans_free(&labels);
        dataset_free(&before);
        dataset_free(&after);
        fixture_close(f);
    }
}

static void a_standstill_costs_only_its_condition_and_hides_no_short_run(void **state)
{
    (void)state;
    struct fixture *f = fixture_open("inputs = a, b\ntarget = y\nstep = 1s\nwhen = on\n");
    for (int second = 0; second < 200000; second++)
        for (size_t c = 0; c < ARRAY_LENGTH(channels); c++)
            add_number(f, channels[c], second, second < 100 || second == 77777);
    const struct dataset *rows =
        build_window(f, (struct window_size){.rows = 50, .skips_counting = true}, INT64_MAX);
    assert_int_equal(rows->count, 50);
    assert_int_equal(rows->times[49], 77777 * SECOND);
    assert_int_equal(rows->times[48], 99 * SECOND);
    assert_in_range(f->visits, 0, 210000);
    fixture_close(f);
}

static void a_silent_condition_is_skipped_and_counts_as_a_missing_input(void **state)
{
    (void)state;
    struct fixture *f = fixture_open("inputs = a\ntarget = y\nstep = 1s\nwhen = on\n");
    for (int second = 0; second < 100000; second++)
        for (size_t c = 0; c < (second < 10 ? 4U : 3U); c++)
            add_number(f, channels[c], second, 1);
    const struct dataset *rows =
        build_window(f, (struct window_size){.skips_counting = true}, INT64_MAX);
    assert_int_equal(rows->count, 13);
    assert_int_equal(rows->idle, 0);
    assert_string_equal(rows->losses[0].channel, "on");
    assert_in_range(f->visits, 0, 1000);
    fixture_close(f);
}

static void a_mark_reaches_the_rows_that_read_it_through_formulas(void **state)
{
    (void)state;
    static const struct {
        const char *channel;
        size_t rows;
        int64_t first; /* That is marked. */
    } cases[] = {{"a", 3, 55}, {"h", 1, 55}, {"f", 1, 50}, {"on", 3, 50}, {NULL, 4, 50}};
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct fixture *f = fixture_open(
            "inputs = f\ntarget = y\nstep = 1s\nwhen = on\nsettle = 2s\n"
            "[channel f]\nformula = delay(h, 5s)\n[channel h]\nformula = mean(a, 3s)\n");
        f->source = sample_set_source(f->set);
        for (int second = 0; second < 100; second++)
            for (size_t c = 0; c < ARRAY_LENGTH(channels); c++)
                add_number(f, channels[c], second, 1);
        const struct mark mark = {.kind = MARK_BAD_DATA,
                                  .from = 50 * SECOND,
                                  .to = 50 * SECOND,
                                  .channel = cases[i].channel};
        expect_success(sample_set_add_mark(f->set, &mark, &f->err), &f->err);
        const struct dataset *rows = build_window(f, (struct window_size){0}, INT64_MAX);
        assert_int_equal(rows->marked, cases[i].rows);
        const size_t before = dataset_rows_until(rows, cases[i].first * SECOND);
        assert_int_equal(rows->times[before - 1], (cases[i].first - 1) * SECOND);
        fixture_close(f);
    }
}

static void equations_see_a_standstill_as_a_gap(void **state)
{
    (void)state;
    struct fixture *f = fixture_open("inputs = a\ntarget = y\nstep = 1s\nhorizon = 1s\nhistory = "
                                     "3\nequations = a - y\nwhen = on\n");
    for (int second = 0; second < 8; second++)
        for (size_t c = 0; c < ARRAY_LENGTH(channels); c++)
            add_number(f, channels[c], second, second != 4);
    expect_same(features_at(f, 5), (const double[]){1, NAN, 1, 1, NAN, 1}, 6);
    const struct series *series =
        &build_window(f, (struct window_size){.has_series = true}, INT64_MAX)->series;
    for (size_t i = 0; i < series->count; i++)
        assert_int_equal(isnan(series->values[2 * i]) != 0,
                         series->steps[i] < 0 || series->steps[i] == 4);
    fixture_close(f);
}

static void formulas_travel_in_the_stored_spec(void **state)
{
    (void)state;
    for (size_t plant = 0; plant < ARRAY_LENGTH(plants); plant++) {
        struct fixture *f = open_plant(plant);
        struct feature_spec *copy = feature_spec_copy(f->spec, &f->err);
        expect_success(copy ? 0 : -1, &f->err);
        assert_true(feature_spec_equal(copy, f->spec));
        char *text = feature_spec_to_json(copy, &f->err);
        strstr(text, "\"channels\":[{\"name\":\"")[21] = 'z';
        assert_null(feature_spec_from_json(text, &f->err));
        expect_text_has(f->err.message, "\"channels\" is malformed");
        free(text);
        feature_spec_free(copy);
        fixture_close(f);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_live_row_is_its_training_row_and_needs_no_later_sample),
        cmocka_unit_test(what_is_retained_makes_the_same_rows),
        cmocka_unit_test(a_standstill_costs_only_its_condition_and_hides_no_short_run),
        cmocka_unit_test(a_silent_condition_is_skipped_and_counts_as_a_missing_input),
        cmocka_unit_test(a_mark_reaches_the_rows_that_read_it_through_formulas),
        cmocka_unit_test(equations_see_a_standstill_as_a_gap),
        cmocka_unit_test(formulas_travel_in_the_stored_spec),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
