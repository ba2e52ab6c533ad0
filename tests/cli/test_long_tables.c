/* Tables with several sources, qualities, and rows that replace others. */
#include <stdio.h>
#include <stdlib.h>

#include "table_fixture.h"
#include "tables/repeats.h"

#define LATER "2025-03-13T14:00:00Z"

static void a_column_that_names_a_source_gives_a_channel_for_each(void **state)
{
    (void)state;
    const char *const headers[] = {"entity_id", "Tag Name", "deviceId", "Series", "meter", "name"};
    for (size_t i = 0; i < ARRAY_LENGTH(headers); i++) {
        char text[256];
        snprintf(text, sizeof text, "%s,value,time\nmean,1," NOON "\nb,2," ONE "\nRows,2\n",
                 headers[i]);
        expect_samples(text, &no_options, NOON " mean=1 " ONE " b=2");
    }
    expect_samples("time,device,serial,t,rh\n" NOON ",1A,x7,1,2\n" ONE ",2B,y8,3,\n", &no_options,
                   NOON " 1A.t=1 1A.rh=2 " ONE " 2B.t=3");
    expect_samples("id,time,site,metric,value,unit\n1," NOON ",n,t,1,C\n2," NOON ",s,t,2,C\n3," ONE
                   ",s,p,3,bar\n",
                   &no_options, NOON " n.t=1 s.t=2 " ONE " s.p=3");
}

static void a_second_source_may_come_late_in_the_file(void **state)
{
    (void)state;
    static char text[40000] = "tag,ts,value\n";
    size_t length = strlen(text);
    for (int i = 0; i < 2000; i++)
        length += (size_t)sprintf(text + length, "%c,%d,1\n", i < 1999 ? 'a' : 'b', 1741867200 + i);
    struct table *table = open_text(text, &no_options);
    assert_int_equal(table_summary(table)->column_count, 2);
    assert_string_equal(table_summary(table)->columns[1], "b");
    table_close(table);
}

static void a_column_that_tells_rows_of_one_time_apart_names_them(void **state)
{
    (void)state;
    expect_samples("time,unit,what,x\n" NOON ",C,t,1\n" NOON ",bar,p,2\n" ONE ",C,t,3\n" ONE
                   ",bar,p,4\n",
                   &no_options, NOON " t=1 p=2 " ONE " t=3 p=4");
}

static bool is_category(void *context, const char *channel)
{
    (void)context;
    return strcmp(channel, "machine") == 0 || strcmp(channel, "door") == 0;
}

static void other_text_leaves_a_table_whole(void **state)
{
    (void)state;
    expect_samples("time,mode,t\n" NOON ",eco,1\n" ONE ",fast,2\n" LATER ",eco,3\n", &no_options,
                   NOON " t=1 " ONE " t=2 " LATER " t=3");
    expect_samples("time,serial,t\n" NOON ",SN1,1\n" ONE ",SN2,2\n", &no_options,
                   NOON " t=1 " ONE " t=2");
    expect_samples("time,device,t\n" NOON ",a,1\n" ONE ",a,2\n", &no_options,
                   NOON " t=1 " ONE " t=2");
    expect_samples("time,machine,t\n" NOON ",idle,1\n" ONE ",busy,2\n",
                   OPTIONS(.is_category = is_category),
                   NOON " machine=idle t=1 " ONE " machine=busy t=2");
}

static void each_source_has_its_own_kind_of_values(void **state)
{
    (void)state;
    expect_samples("entity,state,time\ndoor,ajar," NOON "\nsun,risen," NOON "\nfan,on," NOON
                   "\nt,1.5 °C," NOON "\nt,unavailable," ONE "\n",
                   OPTIONS(.is_category = is_category),
                   NOON " door=ajar fan=1 t=1.5 " ONE " t=gap");
}

static void an_unclear_layout_asks_for_the_names(void **state)
{
    (void)state;
    const char *const texts[] = {
        "time,node_id,value\n" NOON ",1,5\n" ONE ",2,6\n" LATER ",1,7\n",
        "time,what,value\n" NOON ",a,5\n" ONE ",b,6\n" LATER ",a,7\n",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
        expect_refusal(texts[i], &no_options, "--name");
    expect_samples(texts[0], OPTIONS(.name_columns = "node_id"),
                   NOON " 1=5 " ONE " 2=6 " LATER " 1=7");
    expect_samples(texts[1], OPTIONS(.name_columns = "none"),
                   NOON " value=5 " ONE " value=6 " LATER " value=7");
    expect_refusal("time,tag,side,value\n" NOON ",a,l,1\n" ONE ",a,r,2\n" LATER ",b,l,3\n",
                   &no_options, "--name \"tag,side\", and otherwise --name \"tag\"");
    expect_refusal(texts[1], OPTIONS(.name_columns = "wat"), "did you mean \"what\"?");
    expect_refusal(texts[1], OPTIONS(.name_columns = "time"), "is used for something else");
    expect_refusal("time,tag,value\n" NOON ",a,1\n" NOON ",b,1\n" ONE ",,2\n", &no_options,
                   "line 4: tag is empty");
}

static void named_values_are_the_only_ones(void **state)
{
    (void)state;
    expect_samples("time,tag,low,high\n" NOON ",a,1,2\n" NOON ",b,3,4\n",
                   OPTIONS(.value_columns = "high"), NOON " a=2 b=4");
    expect_samples("t1,a,t2,b\n" ONE ",1," NOON ",2\n" LATER ",1,,\n",
                   OPTIONS(.time_columns = "t2", .value_columns = "b"), NOON " b=2");
}

static void each_source_passes_the_repeated_hour_by_itself(void **state)
{
    (void)state;
    struct error err;
    struct zone *zone = zone_load("Europe/Madrid", &err);
    expect_samples("time,where,t\n2025-10-26 02:30,a,1\n2025-10-26 02:30,b,2\n"
                   "2025-10-26 02:00,a,3\n2025-10-26 02:00,b,4\n",
                   OPTIONS(.zone = zone),
                   "2025-10-26T00:30:00Z a=1 b=2 2025-10-26T01:00:00Z a=3 b=4");
    zone_free(zone);
}

static void a_bad_quality_is_a_gap(void **state)
{
    (void)state;
    const char *const cases[][3] = {
        {"Quality", "Good", "Bad_NotConnected"},
        {"status", "OK", "Uncertain"},
        {"Good", "True", "False"},
        {"Validity", "1", "0"},
        {"Quality", "192", "0"},
        {"OPCQuality", "216", "64"},
        {"StatusCode", "0", "0x80310000"},
        {"Quality,QualityDetail", "0,192", "1,24"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        char text[256];
        snprintf(text, sizeof text, "time,tag,value,%s\n" NOON ",a,1,%s\n" NOON ",b,0,%s\n",
                 cases[i][0], cases[i][1], cases[i][2]);
        expect_samples(text, &no_options, NOON " a=1 b=gap");
        expect_description(text, &no_options, "bad quality read as gaps: 1");
    }
    expect_samples("time,a,a quality,b.value,b.quality\n" NOON ",1,Good,0,Bad\n", &no_options,
                   NOON " a=1 b.value=gap");
    expect_samples("VarName;Time;VarValue;Validity;Time_ms\na;" NOON ";1;1;5\nb;" NOON
                   ";2;1;5\n$RT_OFF$;" ONE ";0;2;6\n",
                   &no_options, NOON " a=1 b=2");
}

static void an_unknown_quality_asks_for_the_good_one(void **state)
{
    (void)state;
    const char *text = "time,tag,value,quality\n" NOON ",a,1,3\n" NOON ",b,2,0\n";
    expect_refusal(text, &no_options, "line 2: it is not clear whether \"3\" under quality");
    expect_samples(text, OPTIONS(.good = "2,3"), NOON " a=1 b=gap");
    expect_samples(text, OPTIONS(.quality_column = "none"),
                   NOON " a.value=1 a.quality=3 b.value=2 b.quality=0");
    expect_samples("time,a,flag\n" NOON ",1,V\n" ONE ",2,X\n",
                   OPTIONS(.quality_column = "flag", .good = "v"), NOON " a=1 " ONE " a=gap");
    expect_samples("time,sugar,quality\n" NOON ",1,5\n", &no_options, NOON " sugar=1 quality=5");
    expect_refusal("time,a\n" NOON ",1\n", OPTIONS(.good = "1"), "--quality");
}

static void expect_repeats(const char *text, uint64_t samples, uint64_t rows, uint64_t first_line)
{
    struct error err;
    struct table *table = open_text(text, &no_options);
    struct repeats *repeats = repeats_count(&table, 1, &err);
    assert_non_null(repeats);
    for (size_t i = 0; i < table_summary(table)->column_count; i++)
        samples -= repeats->samples[i];
    assert_int_equal(samples, 0);
    assert_int_equal(repeats->rows, rows);
    assert_int_equal(repeats->first_line, first_line);
    repeats_free(repeats, 1);
    table_close(table);
}

static void rows_that_change_a_value_are_counted_wherever_they_are(void **state)
{
    (void)state;
    expect_repeats("time,a,b\n" ONE ",1,\n" ONE ",,2\n" NOON ",1,2\n", 0, 0, 0);
    expect_repeats("time,a,b\n" NOON ",1,2\n" NOON ",1,2\n" NOON ",3,4\n", 4, 1, 4);
    expect_repeats("time,a\n" NOON ",1\n" LATER ",2\n" ONE ",3\n" NOON ",NaN\n" LATER ",2\n", 2, 1,
                   5);
    expect_repeats("time,tag,value\n" NOON ",a,1\n" ONE ",a,2\n" NOON ",b,3\n" NOON ",a,4\n", 1, 1,
                   5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_column_that_names_a_source_gives_a_channel_for_each),
        cmocka_unit_test(a_second_source_may_come_late_in_the_file),
        cmocka_unit_test(a_column_that_tells_rows_of_one_time_apart_names_them),
        cmocka_unit_test(other_text_leaves_a_table_whole),
        cmocka_unit_test(each_source_has_its_own_kind_of_values),
        cmocka_unit_test(an_unclear_layout_asks_for_the_names),
        cmocka_unit_test(named_values_are_the_only_ones),
        cmocka_unit_test(each_source_passes_the_repeated_hour_by_itself),
        cmocka_unit_test(a_bad_quality_is_a_gap),
        cmocka_unit_test(an_unknown_quality_asks_for_the_good_one),
        cmocka_unit_test(rows_that_change_a_value_are_counted_wherever_they_are),
    };
    return cmocka_run_group_tests(tests, make_file, remove_file);
}
