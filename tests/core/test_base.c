#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/array.h"
#include "base/name_map.h"
#include "base/names.h"
#include "base/times.h"
#include "base/units.h"
#include "base/zone.h"
#include "expect.h"

static int64_t time_of(const char *text)
{
    int64_t time = 0;
    struct error err;
    expect_success(time_parse(text, &time, &err), &err);
    return time;
}

static void times_are_read_in_every_rfc3339_form(void **state)
{
    (void)state;
    const int64_t midnight = 1767225600 * SECOND;
    const char *const forms[] = {
        "2026-01-01T00:00:00Z", "2026-01-01t00:00:00z",      "2026-01-01",
        "2026-01-01 00:00",     "2026-01-01T05:30:00+05:30", "2025-12-31T19:00:00-0500",
        "2025-12-31T23:59:60Z", "2025-12-31T24:00:00.000Z"};
    for (size_t i = 0; i < ARRAY_LENGTH(forms); i++)
        assert_int_equal(time_of(forms[i]), midnight);
    assert_int_equal(time_of("2026-01-01T00:00:00.1234567899Z"), midnight + 123456789);
}

static void impossible_times_are_refused(void **state)
{
    (void)state;
    const char *const texts[] = {"",
                                 "2025-02-29",
                                 "2100-02-29",
                                 "2026-13-01",
                                 "2026-01-01T24:01",
                                 "2026-01-01T",
                                 "9999-01-01",
                                 "1678-01-01T00:00+00:01",
                                 "2261-12-31T23:59-00:01",
                                 "2261-12-31T23:59:60Z",
                                 "2026-01-01T00:00:00Zx",
                                 "2026-01-01T00:00+25:00",
                                 "1767225600"};
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
        int64_t time;
        struct error err;
        assert_int_equal(time_parse(texts[i], &time, &err), -1);
        expect_text_has(err.message, texts[i]);
    }
}

static void written_times_read_back_exactly(void **state)
{
    (void)state;
    char text[TIME_TEXT_SIZE];
    assert_string_equal(time_format(-1, text), "1969-12-31T23:59:59.999999999Z");
    assert_string_equal(time_format(1500 * MILLISECOND, text), "1970-01-01T00:00:01.500Z");
    for (int64_t time = -9000000000 * SECOND; time < 9000000000 * SECOND; time += 97 * DAY + 1001)
        assert_int_equal(time_of(time_format(time, text)), time);
}

static void seconds_are_read_to_the_microsecond(void **state)
{
    (void)state;
    int64_t time;
    struct error err;
    expect_success(time_from_seconds(1767225600.000001, &time, &err), &err);
    assert_int_equal(time, 1767225600 * SECOND + MICROSECOND);
    assert_int_equal(time_from_seconds(1767225600000.0, &time, &err), -1);
    assert_int_equal(time_from_seconds(NAN, &time, &err), -1);
}

static void durations_and_sizes_need_a_unit(void **state)
{
    (void)state;
    const struct {
        const char *text;
        int64_t duration;
    } good[] = {{"250ms", 250 * MILLISECOND},
                {"1 h", HOUR},
                {"1h30m", 90 * MINUTE},
                {"0.1s", 100 * MILLISECOND},
                {"0", 0},
                {"2 Weeks", 14 * DAY},
                {"1e-3s", MILLISECOND},
                {"3000000000000000001ns", 3000000000000000001}};
    const char *const bad[] = {"", "10", "-1s", "h", "1 parsec", "1h30", "101000d", "nans"};
    int64_t value;
    struct error err;
    for (size_t i = 0; i < ARRAY_LENGTH(good); i++) {
        expect_success(duration_parse(good[i].text, &value, &err), &err);
        assert_int_equal(value, good[i].duration);
    }
    for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
        assert_int_equal(duration_parse(bad[i], &value, &err), -1);
    expect_success(size_parse("1.5 GiB", &value, &err), &err);
    assert_int_equal(value, 3 << 29);
    assert_int_equal(size_parse("500", &value, &err), -1);
}

static void quantities_are_written_plainly(void **state)
{
    (void)state;
    char text[UNITS_TEXT_SIZE];
    assert_string_equal(duration_format(90 * SECOND, text), "90s");
    assert_string_equal(duration_format(14 * DAY, text), "14d");
    assert_string_equal(duration_format_rounded(90 * SECOND, text), "1.5m");
    assert_string_equal(size_format(1500000, text), "1.5MB");
    assert_string_equal(number_format(21.3, text), "21.3");
    assert_string_equal(number_format(0.1 + 0.2, text), "0.30000000000000004");
}

static void only_finite_decimal_numbers_are_numbers(void **state)
{
    (void)state;
    const char *const bad[] = {"",     "-",  ".",  "1e",    "nan", "inf",
                               "0x10", " 1", "1 ", "1e999", "1,5"};
    double number;
    for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
        assert_false(number_parse(bad[i], &number));
    assert_true(number_parse("-.5e+1", &number));
    expect_near(number, -5);
}

static void names_match_without_case_or_extra_spaces(void **state)
{
    (void)state;
    char key[NAME_SIZE];
    assert_int_equal(name_key("  Zone 2  Power ", key), 12);
    assert_string_equal(key, "zone 2 power");
    assert_true(name_equal("AFDP ", "afdp"));
    assert_false(name_equal("a b", "ab"));
    assert_false(name_equal("É", "é"));
    assert_true(name_matches("probe*", "Probe 12"));
    assert_true(name_matches("*[l/s]", "Flow [l/s]"));
    assert_true(name_matches("t?mp", "témp"));
    assert_false(name_matches("a*b", "abc"));
}

static void unfit_names_are_refused(void **state)
{
    (void)state;
    const char *const bad[] = {"", "  ", "a\nb", "\xB0", "\xC0\x80", "\xED\xA0\x80", "\xE2\x82"};
    struct error err;
    for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
        assert_int_equal(name_check(bad[i], &err), -1);
    char name[NAME_SIZE + 1] = "";
    memset(name, 'a', NAME_MAX_BYTES);
    expect_success(name_check(name, &err), &err);
    name[NAME_MAX_BYTES] = 'a';
    assert_int_equal(name_check(name, &err), -1);
    assert_int_equal(err.code, ERROR_TOO_LARGE);
}

static void a_typo_gets_the_nearest_name_and_nonsense_gets_none(void **state)
{
    (void)state;
    const char *const names[] = {"steps", "step", "seed"};
    struct nearest_name typo = {.wanted = "setp"};
    struct nearest_name nonsense = {.wanted = "colour"};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        nearest_name_offer(&typo, names[i]);
        nearest_name_offer(&nonsense, names[i]);
    }
    assert_string_equal(typo.best, "step");
    assert_null(nonsense.best);
}

static void a_map_keeps_every_name_as_it_grows(void **state)
{
    (void)state;
    static int values[1000];
    struct name_map map = {0};
    struct error err;
    char name[32];
    for (int i = 0; i < 2000; i++) {
        snprintf(name, sizeof name, "Channel %d", i % 1000);
        expect_success(name_map_put(&map, name, &values[i % 1000], &err), &err);
    }
    for (int i = 0; i < 1000; i++) {
        snprintf(name, sizeof name, " channel  %d", i);
        assert_ptr_equal(name_map_get(&map, name), &values[i]);
    }
    assert_null(name_map_get(&map, "channel"));
    size_t count = 0;
    for (size_t cursor = 0; name_map_next(&map, &cursor);)
        count++;
    assert_int_equal(count, 1000);
    for (int i = 0; i < 1000; i += 2) {
        snprintf(name, sizeof name, "channel %d", i);
        name_map_remove(&map, name);
    }
    for (int i = 0; i < 1000; i++) {
        snprintf(name, sizeof name, "channel %d", i);
        assert_ptr_equal(name_map_get(&map, name), i % 2 ? &values[i] : NULL);
    }
    assert_int_equal(map.count, 500);
    name_map_clear(&map, NULL);
}

static void zones_agree_with_the_c_library(void **state)
{
    (void)state;
    const char *const names[] = {"Europe/Madrid", "America/New_York", "Australia/Lord_Howe",
                                 "Asia/Kolkata",  "Europe/Dublin",    "America/Nuuk"};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        struct error err;
        struct zone *zone = zone_load(names[i], &err);
        expect_success(zone ? 0 : -1, &err);
        setenv("TZ", names[i], 1);
        tzset();
        for (time_t seconds = -600000000; seconds < 4000000000; seconds += 50021) {
            struct tm local;
            localtime_r(&seconds, &local);
            assert_int_equal(zone_offset(zone, seconds * SECOND), local.tm_gmtoff * SECOND);
        }
        zone_free(zone);
    }
}

static void a_wall_time_may_come_never_or_twice(void **state)
{
    (void)state;
    struct error err;
    int64_t times[2];
    struct zone *zone = zone_load("Europe/Madrid", &err);
    assert_int_equal(zone_times_of_wall(zone, time_of("2025-03-30T02:30"), times), 0);
    assert_int_equal(zone_times_of_wall(zone, time_of("2025-10-26T02:30"), times), 2);
    assert_int_equal(times[0], time_of("2025-10-26T00:30"));
    assert_int_equal(times[1], time_of("2025-10-26T01:30"));
    zone_free(zone);
    assert_null(zone_load("Europe", &err));
    assert_null(zone_load("../zoneinfo/Europe/Madrid", &err));
}

static void numbers_are_written_as_printf_would(void **state)
{
    (void)state;
    for (int64_t digits = -999999999999999; digits < 1000000000000000;
         digits = digits < -9  ? digits / 3
                  : digits < 9 ? digits + 1
                               : 2 * digits) {
        for (int decimals = 0; decimals < 12; decimals++) {
            const double number = (double)digits / pow(10, decimals);
            char got[UNITS_TEXT_SIZE], wanted[UNITS_TEXT_SIZE];
            snprintf(wanted, sizeof wanted, "%.15g", number);
            assert_string_equal(number_format(number, got), wanted);
        }
    }
}

static void short_numbers_are_read_exactly_as_strtod_reads_them(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 100000; i++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        char text[64];
        snprintf(text, sizeof text, "%.*f", i % 16, (double)(int64_t)seed / pow(10, 4 + i % 19));
        double number;
        assert_true(number_parse(text, &number));
        assert_memory_equal(&number, &(double){strtod(text, NULL)}, sizeof number);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_are_read_in_every_rfc3339_form),
        cmocka_unit_test(impossible_times_are_refused),
        cmocka_unit_test(written_times_read_back_exactly),
        cmocka_unit_test(seconds_are_read_to_the_microsecond),
        cmocka_unit_test(durations_and_sizes_need_a_unit),
        cmocka_unit_test(quantities_are_written_plainly),
        cmocka_unit_test(only_finite_decimal_numbers_are_numbers),
        cmocka_unit_test(names_match_without_case_or_extra_spaces),
        cmocka_unit_test(unfit_names_are_refused),
        cmocka_unit_test(a_typo_gets_the_nearest_name_and_nonsense_gets_none),
        cmocka_unit_test(a_map_keeps_every_name_as_it_grows),
        cmocka_unit_test(zones_agree_with_the_c_library),
        cmocka_unit_test(a_wall_time_may_come_never_or_twice),
        cmocka_unit_test(numbers_are_written_as_printf_would),
        cmocka_unit_test(short_numbers_are_read_exactly_as_strtod_reads_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
