#include <stdio.h>
#include <stdlib.h>

#include "table_fixture.h"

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
    const char *const times[] = {"2025/3/13 12:00",
                                 "13.03.2025 12.00.00",
                                 "3/13/25 12:00 PM",
                                 "13-Mar-2025 12:00",
                                 "March 13, 2025 12:00",
                                 "Thu, 13 Mar 2025 12:00:00 GMT",
                                 "20250313T120000Z",
                                 "202503131200",
                                 "2025-03-13T17:30:00.000+05:30",
                                 "1741867200",
                                 "1741867200000.0",
                                 "1741867200000000000",
                                 "1.7418672E+09",
                                 "2025/03/13/12:00:00",
                                 "13/Mar/2025:13:00:00 +0100",
                                 "13MAR2025:12:00:00",
                                 "2025-03-13_12-00-00",
                                 "2025-03-13 12:00:00:000",
                                 "20250313120000000",
                                 "2025-03-13T12",
                                 "20250313:1200",
                                 "12:00 13.03.2025",
                                 "13. März 2025 12:00 Uhr",
                                 "2025年3月13日 12:00",
                                 "2025. 03. 13. 12:00",
                                 "Mar 13, 2025 @ 12:00:00.000",
                                 "March 13, 2025 at 12 PM",
                                 "Thu Mar 13 13:00:00 CET 2025",
                                 "DT#2025-03-13-12:00:00",
                                 "2025-03-13 13:00:00 +0100 CET",
                                 "2025-03-13 21:00 Asia/Tokyo",
                                 "2025-03-13T13:00+01:00[Europe/Paris]",
                                 "Thu Mar 13 2025 13:00:00 GMT+0100 (Central European Time)"};
    for (size_t i = 0; i < ARRAY_LENGTH(times); i++) {
        char text[128];
        snprintf(text, sizeof text, "time,a\n\"%s\",1\n", times[i]);
        expect_samples(text, &no_options, NOON " a=1");
    }
    expect_samples("Date,Hour,a\n2025-03-13,12,1\n", &no_options, NOON " a=1");
    expect_samples("year,month,day,time,a\n2025,Mar,13,12:00,1\n", &no_options, NOON " a=1");
    expect_samples("year,doy,hour,a\n2025,72,12,1\n", &no_options, NOON " a=1");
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
    expect_samples(NOON " 51,2\n" ONE " 8,7\n", &no_options, NOON " c2=51.2 " ONE " c2=8.7");
    expect_refusal(NOON " 512,233\n" ONE " 87,64\n", &no_options, "one number or two");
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

static void titles_preambles_and_footers_are_passed_over(void **state)
{
    (void)state;
    const char *const texts[] = {
        "Serial,77\nStart,2025-03-13 12:00\nHighest,2\ntime,a\n" NOON ",1\n" ONE ",2\n",
        "Site,Time zone,Height\nRoof,0,12\nwhen,a\n" NOON ",1\n" ONE ",2\n",
        "time,level,level\ntime,a,spare\n,m,m\n" NOON ",1,\n" ONE ",2,\n",
        "time,a\nSerial,77\n" NOON ",1\n" ONE ",2\n",
        "time,a\n" NOON ",1\n" ONE ",2\nMaximum,2\n\nRows,2\nSaved,2025-03-14 08:00\n",
        "time,a\n" NOON ",1\n" ONE ",2\n-----\n2 rows\n(c) 2025 Pumps, Inc.\n",
        "Log\ntime,a\n,m\n" NOON ",1\n\xEF\xBB\xBFLog\ntime,a\n,m\n" ONE ",2\n",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
        expect_samples(texts[i], &no_options, NOON " a=1 " ONE " a=2");
    expect_samples("Second run of the day\n1 2\n", &hourly, "1970-01-01T00:00:00Z c1=1 c2=2");
    expect_samples("Log\n2025-03-13 12.25\n", &no_options, "2025-03-13T00:00:00Z c2=12.25");
    expect_description("time,a\n" NOON ",1\n#" NOON ",2\nthe end\n", &no_options,
                       "starting with #: 1 (line 3); lines of text passed over: 1 (line 4)");
    expect_refusal("time,a,b\n" NOON ",1,2\ntime,b,a\n" ONE ",2,1\n", &no_options,
                   "line 3: this is no row, but rows follow it");
}

static void a_half_written_last_line_is_left_out(void **state)
{
    (void)state;
    const char *const texts[] = {
        "time,a,b\n" NOON ",1,\n" ONE ",2",      "time,a\n" NOON ",1\n2025-03-1",
        "time,a\n" NOON ",1\n" ONE ",2.",        "time,a\n" NOON ",1\n" ONE ",\"2",
        "a,time\n1," NOON "\n2,2025-03-13T13:0",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
        expect_samples(texts[i], &no_options, NOON " a=1");
        expect_description(texts[i], &no_options, "half-written lines left out: 1 (line 3)");
    }
    expect_samples("b,a\n,1 bar\n,2 bar\n,3", &hourly,
                   "1970-01-01T00:00:00Z a=1 1970-01-01T01:00:00Z a=2");
    expect_description("a,b\n1,1.50\n2,1.25\n3,1.00\n4,1.75\n5,1.50\n6,1.2", &hourly,
                       "half-written lines left out: 1 (line 7)");
    expect_samples("time,a\n" NOON ",1.25\n" ONE ",2", &no_options, NOON " a=1.25 " ONE " a=2");
}

static void a_run_of_nuls_costs_only_the_line_that_it_cuts(void **state)
{
    (void)state;
    static const char nuls[70000];
    write_file("w", "time,a\n" NOON ",1\n2025-03-13T12:30:00Z,7");
    FILE *file = fopen(table_path, "a");
    assert_int_equal(fwrite(nuls, sizeof nuls, 1, file), 1);
    fprintf(file, ONE ",2%c\n", 0);
    fclose(file);
    struct error err;
    struct table *table = table_open(table_path, &no_options, &err);
    assert_non_null(table);
    expect_text_has(table_summary(table)->description,
                    "left out: 1 (line 3); runs of NUL bytes passed over: 1 (line 3)");
    char *got = list_table(table);
    assert_string_equal(got, NOON " a=1 " ONE " a=2");
    free(got);
}

static void units_after_values_are_left_out_unless_they_change(void **state)
{
    (void)state;
    expect_samples("time;a;b;c\n" NOON ";-1,5 °C;51%;2 m3/h\n" ONE ";0;5%;3 m3/h\n", &no_options,
                   NOON " a=-1.5 b=51 c=2 " ONE " a=0 b=5 c=3");
    expect_samples("time,a,bay\n" NOON ",1,1A\n" ONE ",2,2B\n", &no_options,
                   NOON " a=1 " ONE " a=2");
    expect_samples("10m,2m\n1,2\n", &hourly, "1970-01-01T00:00:00Z 10m=1 2m=2");
    expect_refusal("time,a\n" NOON ",950 W\n" ONE ",1.2 kW\n", &no_options,
                   "line 3: \"1.2 kW\" under a is not in the unit of \"950 W\"");
    expect_refusal("time,a\n" NOON ",950\n" ONE ",1.2 K\n", &no_options, "is not in the unit");
}

static void status_words_among_numbers_are_counted_gaps(void **state)
{
    (void)state;
    const char *text = "time,a\n" NOON ",Comm Fail\n2025-03-13T12:20:00Z,<0.5\n"
                       "2025-03-13T12:40:00Z,Iced\n" ONE ",2\n";
    expect_samples(text, &no_options,
                   NOON " a=gap 2025-03-13T12:20:00Z a=gap 2025-03-13T12:40:00Z a=gap " ONE " a=2");
    expect_description(text, &no_options, "read as gaps: 3 (\"Comm Fail\" on line 2)");
}

static void a_zone_in_the_file_is_used(void **state)
{
    (void)state;
    const char *const texts[] = {
        "\"Time, GMT -05:00\",a\n2025-03-13 07:00,1\n",
        "time_cet,a\n2025-03-13 13:00,1\n",
        "Date,Time (Asia/Tokyo),a\n2025-03-13,21:00,1\n",
        "time,a\nUTC+1,bar\n2025-03-13 13:00,1\n",
        "# Time zone: America/New_York\ntime,a\n2025-03-13 08:00,1\n",
        "Site,Time Zone,Height\nRoof,-7,12\ntime,a\n2025-03-13 05:00,1\n",
        "time,tz,a\n2025-03-13 08:00,EDT,1\n",
        "date time zone a\n2025-03-13 13:00 +0100 1\n",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
        expect_samples(texts[i], &no_options, NOON " a=1");

    const char *const unclear[] = {
        "time,a\n2025-03-13 17:30 IST,1\n",
        "time (IST),a\n2025-03-13 17:30,1\n",
        "time (CET/CEST),a\n2025-03-13 17:30,1\n",
        "Time zone,India\ntime,a\n2025-03-13 17:30,1\n",
    };
    struct error err;
    struct zone *zone = zone_load("Asia/Kolkata", &err);
    for (size_t i = 0; i < ARRAY_LENGTH(unclear); i++) {
        expect_refusal(unclear[i], &no_options, "--zone");
        expect_samples(unclear[i], OPTIONS(.zone = zone), NOON " a=1");
    }
    expect_samples(texts[0], OPTIONS(.zone = zone), NOON " a=1");
    zone_free(zone);
}

static void digits_are_a_date_or_a_count_by_what_can_be_true(void **state)
{
    (void)state;
    const struct table_options now = {.now = time_days_from_date(2026, 1, 1) * DAY};
    expect_samples("time,a\n2025031312,1\n", &now, NOON " a=1");
    expect_samples("time,a\n2503131200,1\n", &now, NOON " a=1");
    expect_samples("date,time,a\n20250313,930,1\n20250313,1200,2\n", &now,
                   "2025-03-13T09:30:00Z a=1 " NOON " a=2");
    const char *both = "time,a\n1703131200,1\n";
    expect_refusal(both, &now, "--time-unit date");
    expect_samples(both, OPTIONS(.time_digits = TIME_DIGITS_DATE), "2017-03-13T12:00:00Z a=1");
    expect_samples(both, OPTIONS(.time_digits = TIME_DIGITS_COUNT, .time_unit = SECOND),
                   "2023-12-21T04:00:00Z a=1");

    const char *days = "date,a\n45729.541667,1\n";
    expect_refusal(days, OPTIONS(.time_columns = "date"), "--time-unit spreadsheet");
    expect_samples(days, OPTIONS(.time_digits = TIME_DIGITS_SPREADSHEET), ONE " a=1");
}

static void times_with_no_date_begin_at_the_start(void **state)
{
    (void)state;
    const int64_t day = time_days_from_date(2025, 3, 13) * DAY;
    expect_samples("t_us,a\n250,1\n", OPTIONS(.time_columns = "t_us"),
                   "1970-01-01T00:00:00.000250Z a=1");
    expect_samples("Time (min),a\n720,1\n780.0,2\n", OPTIONS(.start = day, .has_start = true),
                   NOON " a=1 " ONE " a=2");
    const char *clocks = "time,a\n23:59,1\n00:01,2\n";
    expect_samples(clocks, OPTIONS(.start = day, .has_start = true),
                   "2025-03-13T23:59:00Z a=1 2025-03-14T00:01:00Z a=2");
    expect_refusal(clocks, &no_options, "--start");
}

static void a_broken_file_is_refused_with_its_line(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"", "it is empty"},
        {"time,a\n", "no rows"},
        {"time,a\n" NOON ",(3.5)\n" ONE ",1\n", "line 2: \"(3.5)\" under a is not a number"},
        {"time,a\n" NOON ",1.2.3\n" NOON ",1\n", "line 2: \"1.2.3\" under a is not a number"},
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
        {"t1,a,,t2,b\n" NOON ",1,," ONE ",2\n", "--time \"t2\" --value \"b\""},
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
        cmocka_unit_test(titles_preambles_and_footers_are_passed_over),
        cmocka_unit_test(a_half_written_last_line_is_left_out),
        cmocka_unit_test(a_run_of_nuls_costs_only_the_line_that_it_cuts),
        cmocka_unit_test(units_after_values_are_left_out_unless_they_change),
        cmocka_unit_test(status_words_among_numbers_are_counted_gaps),
        cmocka_unit_test(a_zone_in_the_file_is_used),
        cmocka_unit_test(digits_are_a_date_or_a_count_by_what_can_be_true),
        cmocka_unit_test(times_with_no_date_begin_at_the_start),
        cmocka_unit_test(a_broken_file_is_refused_with_its_line),
        cmocka_unit_test(a_line_without_end_meets_a_limit),
        cmocka_unit_test(lines_are_counted_across_blocks_of_the_file),
        cmocka_unit_test(rows_appended_after_the_check_are_not_read),
    };
    return cmocka_run_group_tests(tests, make_file, remove_file);
}
