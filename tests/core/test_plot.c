/* Escaping, axes and reducers, and what the plots make of awkward values. */
#include <float.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/times.h"
#include "expect.h"
#include "report/axis.h"
#include "report/chart.h"
#include "report/classes.h"
#include "report/html.h"

static FILE *out;
static char *page;
static size_t page_size;
static struct plot_predictions plot;

static int open_page(void **state)
{
    (void)state;
    out = open_memstream(&page, &page_size);
    return out ? 0 : -1;
}

static int close_page(void **state)
{
    (void)state;
    fclose(out);
    free(page);
    return 0;
}

static const char *drawn(void)
{
    assert_int_equal(fflush(out), 0);
    return page;
}

static size_t occurrences(const char *part)
{
    size_t count = 0;
    for (const char *at = drawn(); (at = strstr(at, part)); at++)
        count++;
    return count;
}

static int64_t at(const char *text)
{
    int64_t time;
    struct error err;
    expect_success(time_parse(text, &time, &err), &err);
    return time;
}

static void expect_labels(struct axis_ticks ticks, const char *want)
{
    char got[512] = "";
    for (size_t i = 0, length = 0; i < ticks.count; i++)
        length += (size_t)sprintf(got + length, "%s%s", i ? "|" : "", ticks.items[i].label);
    assert_string_equal(got, want);
}

static void text_stays_text(void **state)
{
    (void)state;
    html_element(out, "p class='note'", "%s", "<script>a\"b\\'&°\x1b\xff\xe2\x82");
    assert_string_equal(drawn(), "<p class='note'>&#60;script&#62;a&#34;b\\&#39;&#38;°"
                                 "\uFFFD\uFFFD\uFFFD\uFFFD</p>");
}

static void a_long_text_is_cut_between_characters(void **state)
{
    (void)state;
    html_textf(out, "%4093s€€", "");
    assert_string_equal(drawn() + 4093, "…");
}

static void a_page_refreshes_only_if_asked(void **state)
{
    (void)state;
    html_begin(out, "</title>", 0);
    assert_int_equal(occurrences("refresh") + occurrences("</title>"), 1);
    html_begin(out, "", 10);
    expect_text_has(drawn(), "<meta http-equiv='refresh' content='10'>");
}

static void figures_read_well(void **state)
{
    (void)state;
    char text[HTML_FIGURE_SIZE];
    assert_string_equal(html_number(-123456.7, text), "-123,457");
    assert_string_equal(html_number(0.0123456, text), "0.01235");
    assert_string_equal(html_number(NAN, text), "–");
    assert_string_equal(html_count(INT64_MIN, text), "-9,223,372,036,854,775,808");
    assert_string_equal(html_share(0.99999, text), "99.9%");
    assert_string_equal(html_share(0.00001, text), "<0.1%");
    assert_string_equal(html_time(-MINUTE, text), "1969-12-31 23:59");
    assert_string_equal(html_time(1500 * MILLISECOND, text), "1970-01-01 00:00:01.500");
}

static void value_ticks_are_round_and_differ(void **state)
{
    (void)state;
    expect_labels(axis_value_ticks((struct axis_range){-0.1, 0.7}, false), "0.0|0.2|0.4|0.6");
    expect_labels(axis_value_ticks((struct axis_range){0.62, 1}, true), "70%|80%|90%|100%");
    expect_labels(axis_value_ticks((struct axis_range){1e9 + 0.1, 1e9 + 3.9}, false),
                  "1000000001|1000000002|1000000003");
    expect_labels(axis_value_ticks((struct axis_range){0, 3.9e-9}, false), "0|1e-09|2e-09|3e-09");
}

static void time_ticks_follow_the_calendar(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"2026-01-01T10:00:00", "2026-01-01T10:00:01", "10:00:00|.2|.4|.6|.8|10:00:01"},
        {"2026-02-28T13:00", "2026-03-01T19:00", "18:00|Mar  1|06:00|12:00|18:00"},
        {"2025-10-15", "2026-03-15", "Nov|Dec|2026|Feb|Mar"},
        {"1967-06-01", "1972-06-01", "1968|1969|1970|1971|1972"},
        {"1678-01-01", "2261-01-01", "1700|1800|1900|2000|2100|2200"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        expect_labels(axis_time_ticks((struct plot_span){at(cases[i][0]), at(cases[i][1])}),
                      cases[i][2]);
}

static void every_span_has_ticks_and_a_grid_that_holds_it(void **state)
{
    (void)state;
    const int64_t from = at("1969-12-31T23:59:58.7");
    for (int64_t length = 10; length < DAY * 365 * 200; length += length / 7) {
        const struct plot_span span = {from, from + length};
        assert_in_range(axis_time_ticks(span).count, 3, AXIS_MOST_TICKS);
        const struct plot_grid grid = plot_grid_over(span, PLOT_COLUMNS);
        size_t column;
        assert_true(plot_grid_find(&grid, span.to, &column));
        assert_int_equal(column + 1, grid.columns);
        assert_in_range(grid.columns, length < PLOT_COLUMNS ? 1 : PLOT_COLUMNS / 3, PLOT_COLUMNS);
        assert_false(plot_grid_find(&grid, span.to + 1, &column));
    }
    const struct plot_span all = {INT64_MIN, INT64_MAX};
    assert_in_range(plot_grid_over(all, 0).columns, 1, 8);
}

static void a_million_rows_make_a_small_plot_with_their_spikes(void **state)
{
    (void)state;
    plot_predictions_init(&plot, (struct plot_span){0, 999999 * SECOND}, SECOND);
    for (int64_t i = 0; i < 1000000; i++) {
        const double value = (double)(i % 7);
        plot_predictions_add(&plot, i * SECOND, i == 777777 ? 50 : value, value,
                             i == 123456 ? -40 : value - 1, value + 1);
    }
    assert_int_equal(plot_trace_count(&plot.measured), 1000000);
    plot_predictions_draw(out, &plot, NULL, PLOT_TALL);
    assert_in_range(strlen(drawn()), 1, 50000);
    /* In the middle of their half hours, and one margin from the edges. */
    assert_int_equal(occurrences(" 3114,37 "), 1);
    assert_int_equal(occurrences(" 493,963 "), 1);
}

static void gaps_stay_gaps_and_a_lone_value_is_a_dot(void **state)
{
    (void)state;
    static const int hours[] = {10, 0, 1, 2, 5, 9};
    static struct plot_trace trace;
    plot_trace_init(&trace, plot_grid_over((struct plot_span){0, 10 * HOUR}, PLOT_COLUMNS), HOUR);
    for (size_t i = 0; i < ARRAY_LENGTH(hours); i++)
        plot_trace_add(&trace, hours[i] * HOUR, 3);
    plot_trace_add(&trace, 3 * HOUR, NAN);
    plot_sparkline_draw(out, &trace);
    expect_text_has(drawn(), "'line model' d='M0,500 400,500 800,500M3600,500 4000,500'");
    expect_text_has(drawn(), "'dots model' d='M2000,500h.1'");
}

static void a_glitch_is_flagged_and_does_not_flatten_the_rest(void **state)
{
    (void)state;
    plot_predictions_init(&plot, (struct plot_span){0, 99 * HOUR}, HOUR);
    for (int i = 0; i < 100; i++)
        plot_predictions_add(&plot, i * HOUR, i == 50 ? -1e30 : i, i, NAN, NAN);
    plot_predictions_draw(out, &plot, NULL, PLOT_TALL);
    expect_text_has(drawn(), ">80</text>");
    expect_text_has(drawn(), "below the scale, down to -1e+30");
}

static void no_value_breaks_a_plot(void **state)
{
    (void)state;
    static const double values[] = {0, DBL_MIN / 8, 1, 1 + DBL_EPSILON, -DBL_MAX, INFINITY, NAN};
    for (size_t i = 0; i < ARRAY_LENGTH(values) * ARRAY_LENGTH(values); i++) {
        const double a = values[i / ARRAY_LENGTH(values)], b = values[i % ARRAY_LENGTH(values)];
        plot_predictions_init(&plot, (struct plot_span){HOUR, HOUR}, HOUR);
        plot_predictions_add(&plot, HOUR, a, b, b, b);
        plot_predictions_draw(out, &plot, NULL, PLOT_SHORT);
        plot_means_draw(out, &(struct plot_means){"", &plot.measured, "", &plot.predicted,
                                                  .baseline_name = ""});
        plot_sparkline_draw(out, &plot.measured);
        plot_bars_draw(out, (struct plot_bar[]){{"", a, false}, {"", b, true}}, 2, false);
    }
    assert_int_equal(occurrences("nan") + occurrences("inf"), 0);
    assert_int_equal(occurrences("nothing to draw"), 2);
}

static void events_in_one_column_are_counted(void **state)
{
    (void)state;
    static struct plot_lanes lanes;
    const struct plot_span span = {0, 100 * DAY};
    plot_lanes_init(&lanes, span);
    for (int i = 500; i-- > 0;)
        plot_lanes_add_finding(&lanes, FINDING_ANOMALY, 50 * DAY + i * MINUTE, 2);
    plot_lanes_add_verdict(&lanes, VERDICT_PROMOTED, 25 * DAY, 2);
    plot_lanes_add_finding(&lanes, FINDING_DRIFT, 101 * DAY, 2);
    plot_lanes_draw(out, &lanes, span, 0);
    assert_int_equal(occurrences("<title>"), 2);
    expect_text_has(drawn(), "1970-02-20 00:00: anomaly (v2), and 499 more");
    expect_text_has(drawn(), "<svg x='25.00%'");
    expect_text_has(drawn(), ">v2</text>");
}

static void one_wrong_class_among_many_shows(void **state)
{
    (void)state;
    static struct plot_classes classes;
    plot_classes_init(&classes, (struct plot_span){0, 100000 * SECOND}, SECOND);
    for (int i = 0; i <= 100000; i++)
        if (i <= 60000 || i >= 80000)
            plot_classes_add(&classes, i * SECOND, 0, i == 30100);
    plot_classes_draw(out, &classes, (char *[]){"off", "<on>"}, 2, NULL);
    expect_text_has(drawn(), "'solid bad' d='M0,1000V1000H1200V893H1212V1000H2406V1000ZM3194,");
    expect_text_has(drawn(), "&#60;on&#62;");
}

static void a_large_confusion_matrix_shows_the_commonest_classes(void **state)
{
    (void)state;
    int64_t counts[14][14] = {{0}};
    char *names[14];
    for (size_t i = 0; i < 14; i++) {
        names[i] = i == 3 || i == 7 ? "rare" : "common";
        counts[i][i] = i == 3 || i == 7 ? 1 : 30;
    }
    counts[0][3] = 10;
    plot_confusion_draw(out, (const int64_t *)counts, names, 14);
    assert_int_equal(occurrences("rare"), 0);
    assert_int_equal(occurrences(">75.0%</td></tr>"), 1);
    expect_text_has(drawn(), "the 12 commonest of 14");
}

#define PAGE_TEST(test) cmocka_unit_test_setup_teardown(test, open_page, close_page)

int main(void)
{
    const struct CMUnitTest tests[] = {
        PAGE_TEST(text_stays_text),
        PAGE_TEST(a_long_text_is_cut_between_characters),
        PAGE_TEST(a_page_refreshes_only_if_asked),
        cmocka_unit_test(figures_read_well),
        cmocka_unit_test(value_ticks_are_round_and_differ),
        cmocka_unit_test(time_ticks_follow_the_calendar),
        cmocka_unit_test(every_span_has_ticks_and_a_grid_that_holds_it),
        PAGE_TEST(a_million_rows_make_a_small_plot_with_their_spikes),
        PAGE_TEST(gaps_stay_gaps_and_a_lone_value_is_a_dot),
        PAGE_TEST(a_glitch_is_flagged_and_does_not_flatten_the_rest),
        PAGE_TEST(no_value_breaks_a_plot),
        PAGE_TEST(events_in_one_column_are_counted),
        PAGE_TEST(one_wrong_class_among_many_shows),
        PAGE_TEST(a_large_confusion_matrix_shows_the_commonest_classes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
