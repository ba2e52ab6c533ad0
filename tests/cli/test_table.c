#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/array.h"
#include "base/times.h"
#include "base/units.h"
#include "expect.h"
#include "tables/table.h"

#define NOON "2025-03-13T12:00:00Z"

static const struct table_options no_options;
static const struct table_options hourly = {.every = HOUR};
static char path[] = "/tmp/tanhd-table-XXXXXX";

/* The samples as text: each new time, followed by " name=value" for each sample. */
struct listing {
    const struct table_summary *summary;
    int64_t time;
    uint64_t count;
    FILE *out;
};

static int list_sample(void *context, size_t column, const struct sample *sample, struct error *err)
{
    (void)err;
    struct listing *listing = context;
    char text[UNITS_TEXT_SIZE];
    if (listing->count++ == 0 || sample->time != listing->time)
        fprintf(listing->out, "%s%s", listing->count > 1 ? " " : "",
                time_format(sample->time, text));
    listing->time = sample->time;
    const char *value = sample->kind == SAMPLE_WORD ? sample->word : "gap";
    fprintf(listing->out, " %s=%s", listing->summary->columns[column],
            sample->kind == SAMPLE_NUMBER ? number_format(sample->number, text) : value);
    return 0;
}

static void write_file(const char *mode, const char *text)
{
    FILE *file = fopen(path, mode);
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static struct table *open_text(const char *text, const struct table_options *options)
{
    struct error err;
    write_file("w", text);
    struct table *table = table_open(path, options, &err);
    if (!table)
        fail_msg("%.300s\nwas refused: %s", text, err.message);
    return table;
}

/* Closes the table, and returns a listing that the caller releases with free(). */
static char *list_table(struct table *table)
{
    char *text;
    size_t size;
    struct error err;
    struct listing listing = {.summary = table_summary(table), .out = open_memstream(&text, &size)};
    expect_success(table_read(table, list_sample, &listing, &err), &err);
    fclose(listing.out);
    assert_int_equal(listing.count, listing.summary->samples);
    table_close(table);
    return text;
}

static void expect_samples(const char *text, const struct table_options *options, const char *want)
{
    char *got = list_table(open_text(text, options));
    if (strcmp(got, want) != 0)
        fail_msg("%s\ngave %s\n not %s", text, got, want);
    free(got);
}

static void expect_refusal(const char *text, const struct table_options *options, const char *want)
{
    struct error err;
    write_file("w", text);
    if (table_open(path, options, &err))
        fail_msg("this was taken:\n%.300s", text);
    expect_text_has(err.message, path);
    expect_text_has(err.message, want);
}

static void every_layout_gives_the_same_samples(void **state)
{
    (void)state;
    const char *const texts[] = {
        "time,a b,c\n" NOON ",1.5,2",
        "\xEF\xBB\xBFsep=;\r\ntime;a b;c\r\n" NOON ";1,5;2\r\n;;\r\n",
        "time\ta b\tc\r2025-03-13 12:00\t1,5\t2\r",
        "| time | a b | c |\n|---|---|---|\n| " NOON " | 1.5 | 2 |\n",
        "time                 a b   c\n2025-03-13 12:00:00  1,5   2\n",
        "Report,,\nExported,2025-04-01,\n,,\ntime,a b,c\n,l/s,%\n" NOON ",\"1,5\",2,\n",
        "# it's \"quoted\n# time,a b,c\n" NOON ",1.5,2\n# end\ntime,a b,c\n",
        ",time,\"a\nb\",c,note\n0," NOON ",1.5,2,\"two\nlines\"\n",
        "c,time,a b\n,2025-03-12T00:00:00Z,\n," NOON ",1.5\n2," NOON ",\n",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
        expect_samples(texts[i], &no_options, NOON " a b=1.5 c=2");
}

static void times_are_read_as_people_write_them(void **state)
{
    (void)state;
    const char *const times[] = {
        "2025/3/13 12:00",   "13.03.2025 12.00.00",  "3/13/25 12:00 PM",
        "13-Mar-2025 12:00", "March 13, 2025 12:00", "Thu, 13 Mar 2025 12:00:00 GMT",
        "20250313T120000Z",  "202503131200",         "2025-03-13T17:30:00.000+05:30",
        "1741867200",        "1741867200000.0",      "1741867200000000000",
        "1.7418672E+09"};
    for (size_t i = 0; i < ARRAY_LENGTH(times); i++) {
        char text[128];
        snprintf(text, sizeof text, "time,a\n\"%s\",1\n", times[i]);
        expect_samples(text, &no_options, NOON " a=1");
    }
    expect_samples("Date,Hour,a\n2025-03-13,12,1\n", &no_options, NOON " a=1");
    expect_samples("year,month,day,time,a\n2025,Mar,13,12:00,1\n", &no_options, NOON " a=1");
    expect_samples("1741867200,1\n", &no_options, NOON " c2=1");
    expect_samples("ts,a\n1741867200123456789,1\n", &no_options,
                   "2025-03-13T12:00:00.123456789Z a=1");
}

static void named_time_columns_are_used(void **state)
{
    (void)state;
    const char *text = "J,M,T,S,elapsed,a\n2025,3,13,12,0.5,1\n";
    expect_samples(text, &(struct table_options){.time_columns = "j,m,t,s"},
                   NOON " elapsed=0.5 a=1");
    expect_samples("elapsed,a\n0.5,1\n", &(struct table_options){.time_columns = "elapsed"},
                   "1970-01-01T00:00:00.500Z a=1");
    expect_refusal(text, &(struct table_options){.time_columns = "elapse"}, "mean \"elapsed\"?");
    expect_refusal(text, &(struct table_options){.time_columns = "j,m"}, "gives no date");
}

static void rows_without_times_are_spaced_evenly(void **state)
{
    (void)state;
    expect_samples("1 2\n3 4\n", &hourly,
                   "1970-01-01T00:00:00Z c1=1 c2=2 1970-01-01T01:00:00Z c1=3 c2=4");
    expect_samples("Site,North\nflow,time\nl/s,s\n1,0\n", &hourly,
                   "1970-01-01T00:00:00Z flow=1 time=0");
    expect_samples("id,400,410\n1,2,3\n", &hourly, "1970-01-01T00:00:00Z id=1 400=2 410=3");
    expect_refusal("a,b\n1,2\n", &no_options, "--every");
}

static void one_late_date_settles_the_order_of_all(void **state)
{
    (void)state;
    static char text[40000] = "time,a\n";
    size_t length = strlen(text);
    for (int i = 0; i < 1000; i++)
        length += (size_t)sprintf(text + length, "03/04/2025 %d:%02d,1\n", i / 60, i % 60);
    expect_refusal(text, &no_options, "line 2: \"03/04/2025 0:00\" is ambiguous");
    length += (size_t)sprintf(text + length, "03/13/2025 12:00,1\n");
    char *got = list_table(open_text(text, &no_options));
    assert_memory_equal(got, "2025-03-04T00:00:00Z", 20);
    free(got);
    sprintf(text + length, "14/03/2025 12:00,1\n");
    expect_refusal(text, &no_options, "month first, as on line 1002");
    expect_samples("time,a\n03/04/2025,1\n", &(struct table_options){.date_order = DATE_ORDER_DMY},
                   "2025-04-03T00:00:00Z a=1");
}

static void a_repeated_hour_keeps_the_rows_in_order(void **state)
{
    (void)state;
    struct error err;
    struct zone *zone = zone_load("Europe/Madrid", &err);
    const struct table_options options = {.zone = zone};
    expect_samples("time,a\n2025-10-26 02:00,1\n2025-10-26 02:30,2\n2025-10-26 02:00,3\n"
                   "2025-10-26 02:30,4\n",
                   &options,
                   "2025-10-26T00:00:00Z a=1 2025-10-26T00:30:00Z a=2 2025-10-26T01:00:00Z a=3 "
                   "2025-10-26T01:30:00Z a=4");
    expect_samples("time,a\n2025-10-26 03:00,1\n2025-10-26 02:00,2\n2025-10-26 02:00,3\n", &options,
                   "2025-10-26T02:00:00Z a=1 2025-10-26T01:00:00Z a=2 2025-10-26T00:00:00Z a=3");
    expect_refusal("time,a\n2025-03-30 02:30,1\n", &options, "line 2: clocks in Europe/Madrid");
    zone_free(zone);
}

static void numbers_are_read_by_the_mark_that_the_file_shows(void **state)
{
    (void)state;
    expect_samples("time;a;b;c\n" NOON ";1.063;2,5;−1 000,5e1\n", &no_options,
                   NOON " a=1063 b=2.5 c=-10005");
    expect_samples("time,a,b\n" NOON ",\"1,063\",2.5\n", &no_options, NOON " a=1063 b=2.5");
    expect_samples("time,a\n" NOON ",1.063\n", &no_options, NOON " a=1.063");
    expect_refusal("time;a\n" NOON ";1,063\n", &no_options, "line 2: \"1,063\" under a could have");
    expect_samples("time;a\n" NOON ";1,063\n", &(struct table_options){.decimal_mark = ','},
                   NOON " a=1.063");
    expect_refusal("time;a\n" NOON ";1.5\n" NOON ";1,5\n", &no_options, "line 3");
}

static bool is_state(void *context, const char *channel)
{
    (void)context;
    return strcmp(channel, "state") == 0;
}

static void words_are_gaps_switches_categories_or_skipped(void **state)
{
    (void)state;
    const struct table_options options = {.is_category = is_state};
    expect_samples("time,a,b,c,d,e,f\n" NOON ",#N/A,-,1e999,ON,false,\n", &options,
                   NOON " a=gap b=gap c=gap d=1 e=0");
    expect_samples("time,state\n" NOON ",off\n" NOON ",NA\n" NOON ",none\n" NOON ",2\n", &options,
                   NOON " state=off state=gap state=none state=2");
    struct table *table = open_text("time,note,a\n" NOON ",cleaned,1\n", &options);
    assert_int_equal(table_summary(table)->skipped_count, 1);
    assert_string_equal(table_summary(table)->skipped[0], "note");
    table_close(table);
}

static void rows_that_are_passed_over_or_replaced_are_reported(void **state)
{
    (void)state;
    struct table *table = open_text("time,a\n" NOON ",1\n#" NOON ",2\n" NOON ",3\n", &no_options);
    expect_text_has(table_summary(table)->description, "starting with #: 1");
    expect_text_has(table_summary(table)->description, "the same time: 1");
    table_close(table);
}

static void a_broken_file_is_refused_with_its_line(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"", "it is empty"},
        {"time,a\n", "no rows"},
        {"time,a\n" NOON ",ERR\n" NOON ",1\n", "line 2: \"ERR\" under a is not a number"},
        {"time,a,b\n" NOON ",1\n" NOON ",1,2\n" NOON ",1,2\n", "line 2: the row has 2 fields"},
        {"time,a,b\n" NOON ",1\n", "line 2: the row has 2 fields"},
        {"time,a\n" NOON ",1,5\n" NOON ",2,5\n", "line 2: the row has 3 fields"},
        {"time,a\n" NOON ",1\n\n,2\n", "line 4: time is empty"},
        {"time,a\n" NOON ",1\nnoon,1\n", "line 3: \"noon\" under time"},
        {"time,a\n2025-02-30 12:00,1\n", "line 2: there is no time"},
        {"time,a\n1678-01-01 00:00:00.5+00:01,1\n", "line 2: its time is outside the years"},
        {"ts,a\n1741867200,1\n9214646400,2\n", "line 3: its time is outside the years"},
        {"time,a\n" NOON ",1\n" NOON ",\"2\n" NOON ",3\n", "line 3: a quote opens here"},
        {"ts,a\n1741867200,1\n1741867200000,2\n", "line 3: \"1741867200000\" under ts"},
        {"time,\xB0"
         "C\n" NOON ",1\n",
         "line 1: the header is not UTF-8"},
        {"date,a\n45728.5,1\n", "line 2: \"45728.5\" under date is no date"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        expect_refusal(cases[i][0], &no_options, cases[i][1]);
}

static void a_line_without_end_meets_a_limit(void **state)
{
    (void)state;
    static char text[(1 << 20) + 100] = "a,b\n1,2\n";
    memset(text + 8, '1', sizeof text - 9);
    expect_refusal(text, &hourly, "line 3: the line is longer than the limit of 1 MiB");
}

static void lines_are_counted_across_blocks_of_the_file(void **state)
{
    (void)state;
    static char text[400000] = "a,b\r\n";
    size_t length = strlen(text);
    for (int i = 0; i < 70000; i++)
        length += (size_t)sprintf(text + length, "1,2\r\n");
    sprintf(text + length, "3\r\n");
    expect_refusal(text, &hourly, "line 70002:");
}

static void rows_appended_after_the_check_are_not_read(void **state)
{
    (void)state;
    struct table *table = open_text("time,a\n" NOON ",1\n", &no_options);
    write_file("a", "2025-03-13T1");
    char *got = list_table(table);
    assert_string_equal(got, NOON " a=1");
    free(got);
}

static int make_file(void **state)
{
    (void)state;
    return close(mkstemp(path));
}

static int remove_file(void **state)
{
    (void)state;
    return unlink(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_layout_gives_the_same_samples),
        cmocka_unit_test(times_are_read_as_people_write_them),
        cmocka_unit_test(named_time_columns_are_used),
        cmocka_unit_test(rows_without_times_are_spaced_evenly),
        cmocka_unit_test(one_late_date_settles_the_order_of_all),
        cmocka_unit_test(a_repeated_hour_keeps_the_rows_in_order),
        cmocka_unit_test(numbers_are_read_by_the_mark_that_the_file_shows),
        cmocka_unit_test(words_are_gaps_switches_categories_or_skipped),
        cmocka_unit_test(rows_that_are_passed_over_or_replaced_are_reported),
        cmocka_unit_test(a_broken_file_is_refused_with_its_line),
        cmocka_unit_test(a_line_without_end_meets_a_limit),
        cmocka_unit_test(lines_are_counted_across_blocks_of_the_file),
        cmocka_unit_test(rows_appended_after_the_check_are_not_read),
    };
    return cmocka_run_group_tests(tests, make_file, remove_file);
}
