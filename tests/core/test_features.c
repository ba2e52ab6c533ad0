/* The value of each feature at one moment, and the recipe that describes them. */
#include "base/array.h"
#include "row_fixture.h"

#define PLAIN "inputs = x\ntarget = y\nstep = 10s\n"
#define EVERYTHING                                                                                 \
    "inputs = x, mode\ntarget = y\nstep = 10s\nlags = 2, 0\ntarget_lags = 1\nhorizon = 20s\n"      \
    "summary = std, mean\ncalendar = week\nzone = Asia/Tokyo\n"                                    \
    "[channel mode]\ncategories = a, b\n"                                                          \
    "[channel x]\nfrom = raw\nmissing = 85\nmin = -1\nscale = 0.1\noffset = 2\nstamp = start\n"

static void a_step_is_open_at_its_start_and_closed_at_its_end(void **state)
{
    (void)state;
    struct fixture *f = fixture_open(PLAIN "summary = mean, std, min, max");
    add_number(f, "x", 10, 100);
    add_number(f, "x", 11, 1e9 + 1);
    add_number(f, "x", 20, 1e9 + 5);
    add_number(f, "x", 21, 100);
    expect_values(features_at(f, 20), 1e9 + 3, 2, 1e9 + 1, 1e9 + 5);
    fixture_close(f);
}

static void the_last_sample_is_held_for_three_steps(void **state)
{
    (void)state;
    struct fixture *f = fixture_open(PLAIN "summary = mean, std");
    add_number(f, "x", 1, 1);
    add_number(f, "x", 2, 7);
    expect_values(features_at(f, 32), 7, 0);
    assert_null(features_at(f, 32.001));
    assert_int_equal(f->err.code, ERROR_MISSING_INPUT);
    fixture_close(f);
}

static void a_gap_or_a_rejected_value_ends_the_hold(void **state)
{
    (void)state;
    const double no_readings[] = {GAP, 85, 99.9, 99.9f, -1, 101};
    for (size_t i = 0; i < ARRAY_LENGTH(no_readings); i++) {
        struct fixture *f =
            fixture_open(PLAIN "[channel x]\nmissing = 85.0, 99.9\nmin = 0\nmax = 100");
        add_number(f, "x", 1, 7);
        add_number(f, "x", 2, no_readings[i]);
        expect_values(features_at(f, 10), 7);
        assert_null(features_at(f, 11.5));
        assert_null(features_at(f, 20));
        fixture_close(f);
    }
}

static void limits_apply_before_scaling_and_other_names_count(void **state)
{
    (void)state;
    struct fixture *f =
        fixture_open(PLAIN "[channel x]\nfrom = raw\nmin = 100\nscale = 0.1\noffset = -1");
    add_number(f, "X", 1, 100);
    add_number(f, "raw", 3, 300);
    add_number(f, "x", 2, 50);
    expect_values(features_at(f, 10), 19);
    expect_values(features_at(f, 20), 29);
    fixture_close(f);
}

static void a_sample_stamped_at_the_start_counts_one_step_later(void **state)
{
    (void)state;
    struct fixture *f = fixture_open(PLAIN "[channel x]\nstamp = start");
    add_number(f, "x", 10, 1);
    add_number(f, "x", 20, 2);
    assert_null(features_at(f, 10));
    expect_values(features_at(f, 20), 1);
    fixture_close(f);
}

static void the_last_category_is_one_hot(void **state)
{
    (void)state;
    struct fixture *f = fixture_open(PLAIN "lags = 0, 1\n[channel x]\ncategories = idle, 1, busy");
    add_number(f, "x", 5, 1);
    add_word(f, "x", 12, "idle");
    add_word(f, "x", 13, "BUSY");
    expect_values(features_at(f, 20), 0, 0, 1, 0, 1, 0);
    add_word(f, "x", 25, "broken");
    assert_null(features_at(f, 30));
    fixture_close(f);
}

static void the_calendar_follows_the_zone(void **state)
{
    (void)state;
    struct fixture *f =
        fixture_open("target = y\nstep = 1h\ncalendar = day, week\nzone = Europe/Madrid");
    const double monday_six_in_summer = 1751860800; /* 2025-07-07T04:00:00Z */
    expect_values(features_at(f, monday_six_in_summer), 1, 0, sin(M_PI / 14), cos(M_PI / 14));
    fixture_close(f);
}

static void missing_inputs_are_named_with_their_ages(void **state)
{
    (void)state;
    struct fixture *f = fixture_open("inputs = a, b, c, d\ntarget = y\nstep = 10s\nlags = 0, 9");
    add_number(f, "a", 0, 1);
    add_number(f, "c", 590, GAP);
    add_number(f, "d", 600, 1);
    assert_null(features_at(f, 600));
    assert_string_equal(
        f->err.message,
        "no value at 1970-01-01T00:10:00Z for a (last sample 10m old, hold is 30s), "
        "b (no sample yet), c (last sample 10s old, and no valid reading), "
        "d at lag 9 (no sample yet)");
    fixture_close(f);
}

static void many_missing_inputs_fit_in_one_message(void **state)
{
    (void)state;
    struct fixture *f = fixture_open("inputs = pixel{0-767}\ntarget = y\nstep = 1s");
    assert_null(features_at(f, 0));
    expect_text_has(f->err.message, " more");
    fixture_close(f);
}

static void a_given_value_replaces_the_samples_at_every_lag(void **state)
{
    (void)state;
    struct fixture *f = fixture_open("inputs = flow, z\ntarget = y\nstep = 10s\nlags = 0, 1\n"
                                     "[channel flow]\nscale = 2\nmax = 9");
    add_number(f, "z", 0, 5);
    struct row_override given = {"FLOW", {.number = 3}};
    expect_values(live_row_build(f->live, &f->source, 10 * SECOND, &given, 1, &f->err), 6, 6, 5, 5);
    given.value.number = 10;
    assert_null(live_row_build(f->live, &f->source, 10 * SECOND, &given, 1, &f->err));
    assert_int_equal(f->err.code, ERROR_BAD_REQUEST);
    given.channel = "flwo";
    assert_null(live_row_build(f->live, &f->source, 10 * SECOND, &given, 1, &f->err));
    expect_text_has(f->err.message, "did you mean \"flow\"");
    fixture_close(f);
}

static void features_are_inputs_then_targets_then_the_calendar(void **state)
{
    (void)state;
    const char *const want[] = {"x.mean", "x.std",    "x.mean[-2]", "x.std[-2]",
                                "mode=a", "mode=b",   "mode=a[-2]", "mode=b[-2]",
                                "y[-1]",  "week.sin", "week.cos"};
    struct fixture *f = fixture_open(EVERYTHING);

    assert_int_equal(f->spec->feature_count, ARRAY_LENGTH(want));
    for (size_t i = 0; i < ARRAY_LENGTH(want); i++)
        assert_string_equal(f->spec->features[i].name, want[i]);
    fixture_close(f);
}

static void needs_reach_as_far_back_as_a_feature_can(void **state)
{
    (void)state;
    struct fixture *f = fixture_open(EVERYTHING);
    const struct channel_need *needs = f->spec->needs;
    assert_int_equal(f->spec->need_count, 4);
    assert_string_equal(needs[1].name, "raw");
    assert_int_equal(needs[1].source->reach, (20 + 10 + 30) * SECOND + 1);
    assert_int_equal(needs[3].source->role, SOURCE_TARGET);
    assert_int_equal(f->spec->features[0].reach, (10 + 30) * SECOND + 1);
    fixture_close(f);
}

/* Model files hold this text, so it must load for ever. */
static const char released[] =
    "{\"format\":1,\"step\":\"10s\",\"horizon\":\"20s\",\"inputs\":["
    "{\"name\":\"x\",\"from\":[\"raw\"],\"missing\":[85.0],\"min\":-1.0,\"max\":null,"
    "\"scale\":0.10000000000000001,\"offset\":2.0,\"hold\":\"30s\",\"stamp\":\"start\","
    "\"categories\":[]},"
    "{\"name\":\"mode\",\"from\":[],\"missing\":[],\"min\":null,\"max\":null,\"scale\":1.0,"
    "\"offset\":0.0,\"hold\":\"30s\",\"stamp\":\"end\",\"categories\":[\"a\",\"b\"]}],\"targets\":["
    "{\"name\":\"y\",\"from\":[],\"missing\":[],\"min\":null,\"max\":null,\"scale\":1.0,"
    "\"offset\":0.0,\"hold\":\"30s\",\"stamp\":\"end\",\"categories\":[]}],\"lags\":[0,2],"
    "\"target_lags\":[1],\"summary\":[\"mean\",\"std\"],\"calendar\":[\"week\"],"
    "\"zone\":\"Asia/Tokyo\"}";

static struct feature_spec *load_edited(const char *old, const char *new, struct error *err)
{
    char text[sizeof released + 64];
    const char *at = strstr(released, old);
    snprintf(text, sizeof text, "%.*s%s%s", (int)(at - released), released, new, at + strlen(old));
    return feature_spec_from_json(text, err);
}

static void a_stored_recipe_equals_the_one_it_was_made_from(void **state)
{
    (void)state;
    struct fixture *f = fixture_open(EVERYTHING);
    char *written = feature_spec_to_json(f->spec, &f->err);
    const char *const texts[] = {released, written};
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
        struct feature_spec *loaded = feature_spec_from_json(texts[i], &f->err);
        expect_success(loaded ? 0 : -1, &f->err);
        assert_true(feature_spec_equal(loaded, f->spec));
        feature_spec_free(loaded);
    }
    free(written);
    fixture_close(f);
}

static void any_change_of_a_rule_makes_another_recipe(void **state)
{
    (void)state;
    const char *const edits[][2] = {
        {"10s", "5s"},  {"20s", "0s"},    {"\"x\"", "\"w\""}, {"raw", "rare"},
        {"85", "86"},   {"-1.0", "null"}, {"0.1", "0.2"},     {"2.0", "3.0"},
        {"30s", "31s"}, {"start", "end"}, {"\"b\"", "\"c\""}, {"[0,2]", "[0,3]"},
        {"[1]", "[]"},  {"std", "max"},   {"week", "day"},    {"Tokyo", "Seoul"}};
    struct fixture *f = fixture_open(EVERYTHING);
    for (size_t i = 0; i < ARRAY_LENGTH(edits); i++) {
        struct feature_spec *edited = load_edited(edits[i][0], edits[i][1], &f->err);
        expect_success(edited ? 0 : -1, &f->err);
        assert_false(feature_spec_equal(edited, f->spec));
        feature_spec_free(edited);
    }
    fixture_close(f);
}

static void a_damaged_or_newer_recipe_is_refused(void **state)
{
    (void)state;
    const char *const edits[][3] = {
        {":1,", ":2,", "later release"}, {"\"lags\"", "\"new\":1,\"lags\"", "new"},
        {"10s", "0s", "step"},           {"[0,2]", "[2,0]", "out of order"},
        {"[0,2]", "[-1]", "lags"},       {"\"raw\"", "7", "from"},
        {"std", "median", "summary"},    {"Tokyo", "Atlantis", "time zone"},
        {"}]", "", "row definition"}};
    struct error err;
    for (size_t i = 0; i < ARRAY_LENGTH(edits); i++) {
        assert_null(load_edited(edits[i][0], edits[i][1], &err));
        assert_int_equal(err.code, ERROR_BAD_REQUEST);
        expect_text_has(err.message, edits[i][2]);
    }
    assert_null(feature_spec_from_json(NULL, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_is_open_at_its_start_and_closed_at_its_end),
        cmocka_unit_test(the_last_sample_is_held_for_three_steps),
        cmocka_unit_test(a_gap_or_a_rejected_value_ends_the_hold),
        cmocka_unit_test(limits_apply_before_scaling_and_other_names_count),
        cmocka_unit_test(a_sample_stamped_at_the_start_counts_one_step_later),
        cmocka_unit_test(the_last_category_is_one_hot),
        cmocka_unit_test(the_calendar_follows_the_zone),
        cmocka_unit_test(missing_inputs_are_named_with_their_ages),
        cmocka_unit_test(many_missing_inputs_fit_in_one_message),
        cmocka_unit_test(a_given_value_replaces_the_samples_at_every_lag),
        cmocka_unit_test(features_are_inputs_then_targets_then_the_calendar),
        cmocka_unit_test(needs_reach_as_far_back_as_a_feature_can),
        cmocka_unit_test(a_stored_recipe_equals_the_one_it_was_made_from),
        cmocka_unit_test(any_change_of_a_rule_makes_another_recipe),
        cmocka_unit_test(a_damaged_or_newer_recipe_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
