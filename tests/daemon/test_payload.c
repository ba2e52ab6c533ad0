/* MQTT payloads, as devices send them. */
#include "base/array.h"
#include "expect.h"
#include "sink_fixture.h"
#include "sources/mqtt_payload.h"

static struct notes notes;
static size_t device;

static const char *read_with(struct mqtt_payload payload, struct mqtt_payload_rules rules)
{
    notes_start(&notes);
    payload.size = payload.size ? payload.size : strlen(payload.text);
    device = mqtt_payload_read(&payload, &rules, &notes.sink);
    return notes.text;
}

static const char *read_live(const char *topic, const char *text)
{
    return read_with((struct mqtt_payload){topic, .text = text}, (struct mqtt_payload_rules){0});
}

static void bare_values_and_json_give_their_readings(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {" 23.8\r\n", "t=23.8\n"},
        {"-1e3", "t=-1000\n"},
        {"ON", "t=1\n"},
        {"off", "t=0\n"},
        {"True", "t=1\n"},
        {"\"on\"", "t=1\n"},
        {"unavailable", "t=gap\n"},
        {"Unknown", "t=gap\n"},
        {"nan", "t=gap\n"},
        {"None", "t=gap\n"},
        {"null", "t=gap\n"},
        {"tripped", "t=gap\nignored t\n"},
        {"door left open", "ignored t\n"},
        {"", "ignored t\n"},
        {"2026-01-01T00:00:00+00:00", "ignored t\n"},
        {"{\"a\":{\"b\":1.5,\"c\":[2,null]},\"d\":true}",
         "t.a.b=1.5\nt.a.c.0=2\nt.a.c.1=gap\nt.d=1\n"},
        {"{\"s\":\"OFF\",\"n\":\"0.5\",\"id\":\"0042\",\"unit\":\"C\"}",
         "t.s=0\nt.n=0.5\nignored t.id\nignored t.unit\n"},
        {"{\"mode\":\"off\",\"a\":{\"mode\":\"unavailable\"}}", "t.mode=off\nt.a.mode=gap\n"},
        {"[1,2]", "t.0=1\nt.1=2\n"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        assert_string_equal(read_live("t", cases[i][0]), cases[i][1]);
    assert_string_equal(
        read_with((struct mqtt_payload){"t", "7\0", .size = 2}, (struct mqtt_payload_rules){0}),
        "t=7\n");
}

static void a_payload_that_is_only_half_right_gives_nothing(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"21,5", "not a number"},
        {"21.5 C", "not a number"},
        {"1e999", "not a number"},
        {"{\"a\":1,\"b\":nan}", "not valid JSON"},
        {"{\"a\":1} 2", "not valid JSON"},
        {"\xff", "not UTF-8"},
        {"[1,[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]", "32 deep"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        expect_text_has(read_live("t", cases[i][0]), cases[i][1]);
        assert_true(strncmp(notes.text, "rejected: t", 11) == 0 &&
                    strchr(notes.text, '\n')[1] == '\0');
    }
    expect_text_has(read_with((struct mqtt_payload){"t", "", .size = SINK_MAX_BYTES + 1},
                              (struct mqtt_payload_rules){0}),
                    "1 MiB");
}

static const char *read_timed(const char *text, bool retained, int64_t unit)
{
    return read_with((struct mqtt_payload){"t", text, .retained = retained},
                     (struct mqtt_payload_rules){.time_field = "p.ts", .time_unit = unit});
}

static void a_retained_message_counts_only_with_a_time_of_its_own(void **state)
{
    (void)state;
    assert_string_equal(read_timed("23.8", true, 0), "ignored t\n");
    assert_string_equal(read_timed("{\"v\":1}", true, 0), "ignored t\n");
    assert_string_equal(read_timed("{\"v\":1,\"p\":{\"ts\":1767225598.25}}", true, 0),
                        "t.v=1 @-1.75\n");
    assert_string_equal(read_timed("{\"v\":1,\"p\":{\"ts\":1767225598250}}", true, 0),
                        "t.v=1 @-1.75\n");
    assert_string_equal(
        read_timed("{\"v\":1,\"p\":{\"ts\":\"2026-01-01T00:59:00+01:00\"}}", true, 0),
        "t.v=1 @-60\n");
    expect_text_has(read_timed("{\"v\":1,\"p\":{\"ts\":\"2026-01-01T00:00:00\"}}", true, 0),
                    "has no zone\nignored t\n");
}

static void a_live_message_with_a_bad_time_is_dated_by_its_arrival_and_says_so(void **state)
{
    (void)state;
    expect_text_has(read_timed("{\"v\":1,\"p\":{\"ts\":\"1970-01-01T00:00:14Z\"}}", false, 0),
                    "sender's clock\nt.v=1\n");
    expect_text_has(read_timed("{\"v\":1,\"p\":{\"ts\":1767225598250}}", false, SECOND),
                    "looks like milliseconds");
    expect_text_has(notes.text, "the time of arrival is used");
}

static void fields_choose_by_path_or_pattern(void **state)
{
    (void)state;
    const struct mqtt_payload_rules rules = {(char *[]){"switch:0.apower", "temp.*"},
                                             .field_count = 2};
    const struct mqtt_payload payload = {
        "t", .text = "{\"id\":0,\"switch:0\":{\"apower\":9,\"v\":230},\"temp\":{\"tC\":41}}"};
    assert_string_equal(read_with(payload, rules), "t.switch:0.apower=9\nt.temp.tC=41\n");
    assert_string_equal(read_with((struct mqtt_payload){"t", .text = "{\"id\":0}"}, rules),
                        "ignored t\n");
}

static void commands_are_no_readings_unless_asked_for(void **state)
{
    (void)state;
    static const char *const topics[] = {"zigbee2mqtt/plug/set", "zigbee2mqtt/bridge/info",
                                         "cmnd/plug/POWER", "homeassistant/sensor/a/config"};
    for (size_t i = 0; i < ARRAY_LENGTH(topics); i++)
        assert_true(strstr(read_live(topics[i], "{\"a\":1}"), "ignored") &&
                    !strchr(notes.text, '='));
    assert_string_equal(read_with((struct mqtt_payload){"oven/set", "180", .was_asked_for = true},
                                  (struct mqtt_payload_rules){0}),
                        "oven/set=180\n");
}

static void going_offline_names_the_device(void **state)
{
    (void)state;
    static const struct {
        const char *topic, *text;
        size_t device;
    } cases[] = {
        {"z/plug/availability", "{\"state\":\"offline\"}", 6},
        {"tele/shed/LWT", "Offline", 9},
        {"node/status", "offline", 4},
        {"shellies/a/online", "false", 10},
        {"node/status", "online", 0},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        assert_string_equal(read_live(cases[i].topic, cases[i].text), "");
        assert_int_equal(device, cases[i].device);
    }
    assert_string_equal(read_live("pump/status", "3"), "pump/status=3\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bare_values_and_json_give_their_readings),
        cmocka_unit_test(a_payload_that_is_only_half_right_gives_nothing),
        cmocka_unit_test(a_retained_message_counts_only_with_a_time_of_its_own),
        cmocka_unit_test(a_live_message_with_a_bad_time_is_dated_by_its_arrival_and_says_so),
        cmocka_unit_test(fields_choose_by_path_or_pattern),
        cmocka_unit_test(commands_are_no_readings_unless_asked_for),
        cmocka_unit_test(going_offline_names_the_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
