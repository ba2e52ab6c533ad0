/* MQTT payloads, as devices send them. */
#include <stdlib.h>

#include "base/array.h"
#include "base/names.h"
#include "expect.h"
#include "sink_fixture.h"
#include "sources/mqtt_payload.h"

#define WORDS(...)                                                                                 \
    {                                                                                              \
        (char *[]){__VA_ARGS__}, ARRAY_LENGTH(((char *[]){__VA_ARGS__}))                           \
    }

static struct notes notes;
static size_t device;

/* It notes the key to set, or else the first clause. */
static void warn(struct sink *sink, enum mqtt_warning kind, const char *text)
{
    (void)sink;
    (void)kind;
    const char *remedy = strcasestr(text, "set ");
    if (remedy)
        text = remedy + strlen("set ");
    text_append(notes.text, sizeof notes.text, "warning: %.*s\n", (int)strcspn(text, ","), text);
}

static void end_channel(struct sink *sink, const char *channel, int64_t time)
{
    (void)sink;
    (void)time;
    text_append(notes.text, sizeof notes.text, "ended %s\n", channel);
}

static void ignore_text(struct sink *sink, const char *channel, int64_t time)
{
    (void)time;
    sink->ignore(sink, channel, SINK_TEXT_REASON);
}

static void end_device(struct sink *sink, const char *topic, size_t size)
{
    (void)sink;
    (void)topic;
    device = size;
}

/* Unless `size` is given, a "|" parts one message from the next. */
static const char *read_with(struct mqtt_payload payload, struct mqtt_settings settings)
{
    const struct mqtt_format *format =
        settings.format == PAYLOAD_INFLUX ? &mqtt_influx_format : &mqtt_json_format;
    struct mqtt_host host = {&notes.sink,
                             &settings,
                             .warn = warn,
                             .end_channel = end_channel,
                             .end_device = end_device,
                             .ignore_text = ignore_text};
    struct error err;
    void *reader = format->open ? format->open(&settings, &err) : NULL;
    notes_start(&notes);
    device = 0;
    if (payload.size) {
        format->read(reader, &host, &payload);
    } else {
        char *messages = strdup(payload.text), *rest = messages;
        while ((payload.text = strsep(&rest, "|"))) {
            payload.size = strlen(payload.text);
            format->read(reader, &host, &payload);
        }
        free(messages);
    }
    if (reader)
        format->close(reader);
    return notes.text;
}

static const char *read_live(const char *topic, const char *text)
{
    return read_with((struct mqtt_payload){topic, .text = text}, (struct mqtt_settings){0});
}

/* Each case is messages on the topic "t", with ' for ", and what they give. */
static void expect_cases(struct mqtt_settings settings, const char *const cases[][2], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char *text = strdup(cases[i][0]);
        for (char *quote = text; (quote = strchr(quote, '\''));)
            *quote = '"';
        assert_string_equal(read_with((struct mqtt_payload){"t", .text = text}, settings),
                            cases[i][1]);
        free(text);
    }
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
        read_with((struct mqtt_payload){"t", "7\0", .size = 2}, (struct mqtt_settings){0}),
        "t=7\n");
}

static void a_payload_that_is_only_half_right_gives_nothing(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"21,5", "not a number"},
        {"21,5 C", "not a number"},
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
                              (struct mqtt_settings){0}),
                    "1 MiB");
}

static const char *read_timed(const char *text, bool retained, int unit)
{
    return read_with((struct mqtt_payload){"t", text, .retained = retained},
                     (struct mqtt_settings){.time_field = "p.ts", .time_unit = unit});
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
                    "has no zone; give the sender's as [mqtt] zone\nignored t\n");
}

static void a_live_message_with_a_bad_time_is_dated_by_its_arrival_and_says_so(void **state)
{
    (void)state;
    expect_text_has(read_timed("{\"v\":1,\"p\":{\"ts\":\"1970-01-01T00:00:14Z\"}}", false, 0),
                    "sender's clock\nt.v=1\n");
    expect_text_has(read_timed("{\"v\":1,\"p\":{\"ts\":1767225598250}}", false, 1 /* s */),
                    "looks like milliseconds");
    expect_text_has(notes.text, "the time of arrival is used");
}

static void fields_choose_by_path_or_pattern(void **state)
{
    (void)state;
    const struct mqtt_settings rules = {.fields = WORDS("switch:0.apower", "temp.*")};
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
    assert_string_equal(read_with((struct mqtt_payload){"oven/set", .text = "180"},
                                  (struct mqtt_settings){.topics = WORDS("oven/set")}),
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

static void a_name_tells_apart_the_devices_of_a_topic(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'id':7,'c':1.5}|{'id':'b2','c':2}", "t.7.c=1.5\nt.b2.c=2\n"},
        {"{'kind':'rain','ID':7,'mm':3}", "t.rain.7.mm=3\n"},
        {"{'dev':{'id':'p','rssi':-60},'c':1}", "t.p.dev.rssi=-60\nt.p.c=1\n"},
        {"{'c':1}|{'id':null,'c':2}", "t.c=1\nt.id=gap\nt.c=2\n"},
        {"[{'id':'a','c':1,'rh':40},{'id':'b','c':2}]", "t.a.c=1\nt.a.rh=40\nt.b.c=2\n"},
    };
    expect_cases((struct mqtt_settings){.name_fields = WORDS("kind", "dev.id", "id")}, cases,
                 ARRAY_LENGTH(cases));
}

static void a_list_of_named_values_gives_a_channel_for_each(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'ts':1767225540,'n':2,'tags':[{'id':'b','v':1,'unit':'V'},{'id':'a','v':true,"
         "'q':true,'ts':1767225570}]}",
         "t.n=2 @-60\nt.tags.b=1 @-60\nt.tags.a=1 @-30\n"},
        {"{'id':'plc','in':[{'id':'a','v':1}],'out':[{'id':'a','v':[2,3]}]}",
         "t.plc.in.a=1\nt.plc.out.a.0=2\nt.plc.out.a.1=3\n"},
        {"{'id':'a','v':4,'seq':9}", "t.a=4\n"},
        {"{'flow':{'v':4,'ts':1767225540},'level':{'v':5,'q':'Bad'}}",
         "t.flow=4 @-60\nt.level=gap\n"},
        {"{'v':2,'tags':[{'id':'a','v':1}]}", "t=2\nt.tags.a=1\n"},
        {"[{'id':'a','v':1,'q':false},{'id':'b','v':'','q':'BadCommFailure'},{'id':'c',"
         "'q':false},{'id':'d','v':1,'q':192},{'id':'e','v':1,'q':'Good_Clamped'}]",
         "t.a=gap\nt.b=gap\nt.c=gap\nt.d=1\nt.e=1\n"},
        {"{'q':'uncertain','a':1,'b':2}", "t.a=gap\nt.b=gap\n"},
        {"[{'id':'a','v':1,'q':0}]", "warning: the quality \"0\" on t is taken for bad\nt.a=gap\n"},
        {"{'ts':1767225540,'tags':[{'id':'a','v':1,'ts':0}]}",
         "rejected: t.tags.a.ts: the message's time is used instead: it is dated "
         "1970-01-01T00:00:00Z; set the sender's clock\n"
         "t.tags.a=1 @-60\n"},
    };
    expect_cases((struct mqtt_settings){.name_fields = WORDS("id"),
                                        .value_field = "v",
                                        .quality_field = "q",
                                        .time_field = "ts"},
                 cases, ARRAY_LENGTH(cases));
}

static void fields_of_items_may_be_given_from_the_top(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'tags':[{'n':'a','x':{'v':1},'q':0},{'n':'b','x':{'v':2},'q':192},{'n':'c',"
         "'x':{'v':3}}]}",
         "t.tags.a=1\nt.tags.b=gap\n"},
    };
    expect_cases((struct mqtt_settings){.name_fields = WORDS("tags.n"),
                                        .value_field = "tags.*.x.v",
                                        .quality_field = "tags.q",
                                        .good_quality = WORDS("0"),
                                        .fields = WORDS("a", "tags.b")},
                 cases, ARRAY_LENGTH(cases));
}

static void a_bad_quality_that_is_not_heeded_gets_a_warning(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'v':1,'q':true}|{'v':0,'q':false}", "t=1\nwarning: quality_field = q\nt=0\n"},
    };
    expect_cases((struct mqtt_settings){.value_field = "v"}, cases, ARRAY_LENGTH(cases));
}

static void a_batch_gives_each_reading_its_own_time(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"[{'ts':1767225540,'values':{'a':1}},{'ts':1767225570000,'values':{'a':2,'b':3}}]",
         "t.values.a=1 @-60\nt.values.a=2 @-30\nt.values.b=3 @-30\n"},
        {"{'pump':[{'ts':1767225540,'a':1}],'fan':[{'ts':1767225570,'a':2}]}",
         "t.pump.a=1 @-60\nt.fan.a=2 @-30\n"},
        {"{'ts':1767225600,'log':[{'ts':1767225540,'a':1},{'ts':1767225570,'a':2}]}",
         "t.log.a=1 @-60\nt.log.a=2 @-30\n"},
        {"{'ts':[1767225540,1767225570],'a':[1,null],'b':7}", "t.a=1 @-60\nt.a=gap @-30\nt.b=7\n"},
        {"[{'ts':'soon','a':1},{'ts':1767225570,'a':2}]",
         "rejected: t.ts: not used: \"soon\" is not a time such as 2026-01-31T12:00:00Z\n"
         "t.a=2 @-30\n"},
        {"[{'ts':1767229200,'forecast':1},{'ts':1767232800,'forecast':2}]",
         "t.forecast=1 @3600\nt.forecast=2 @7200\n"},
    };
    expect_cases((struct mqtt_settings){.time_field = "ts"}, cases, ARRAY_LENGTH(cases));
}

static void a_batch_may_be_pairs(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'a':[[1767225540,1],[1767225570,2]]}|[[1767225540,3],[1767225570,4]]",
         "t.a=1 @-60\nt.a=2 @-30\nt=3 @-60\nt=4 @-30\n"},
    };
    expect_cases((struct mqtt_settings){.time_field = "0", .value_field = "1"}, cases,
                 ARRAY_LENGTH(cases));
}

static void items_that_are_different_things_keep_their_positions(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'ts':1767225540,'steps':[{'ts':12.5,'a':1}]}",
         "t.steps.0.ts=12.5 @-60\nt.steps.0.a=1 @-60\n"},
        {"{'ts':1767225570,'rx':[{'gatewayId':'g','ts':'2025-12-31T23:59:00Z','a':1}]}",
         "ignored t.rx.0.ts\nt.rx.0.a=1 @-30\nwarning: name_field = gatewayId\n"},
        {"[{'id':'x','ts':1767225540,'a':1},{'id':'y','ts':1767225570,'a':2}]",
         "t.0.a=1 @-60\nwarning: name_field = id\nt.1.a=2 @-30\n"},
    };
    expect_cases((struct mqtt_settings){.time_field = "ts", .fields = WORDS("*.a", "*.ts")}, cases,
                 ARRAY_LENGTH(cases));
}

static void what_may_be_mixed_gets_a_warning_that_names_the_key(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'tags':[{'unit':'V','path':'L1','v':1},{'path':'L2','v':2}]}",
         "t.tags.0.v=1\nwarning: name_field = path\nt.tags.1.v=2\n"},
        {"[{'id':41,'v':1}]", "t.0.v=1\nwarning: name_field = id\n"},
        {"[{'time':1767225540,'sky':'rain','pv':1},{'time':1767225570,'sky':'sun','pv':2}]",
         "t.0.pv=1\nt.1.pv=2\nwarning: time_field = time\n"},
        {"[{'room':'a','pv':1},{'room':'b','pv':2}]",
         "t.0.pv=1\nt.1.pv=2\nwarning: name_field = room\n"},
        {"{'relays':[{'source':'http','time':1767225540,'pv':1}]}", "t.relays.0.pv=1\n"},
        {"{'device':'a','v':1}|{'device':'b','v':2}",
         "t.v=1\nt.v=2\nwarning: name_field = device\n"},
        {"{'id':1,'v':1}|{'id':2,'v':2}|{'id':1,'v':3}",
         "t.v=1\nt.v=2\nt.v=3\nwarning: name_field = id\n"},
        {"{'tags':{'cpu':'c0'},'v':1}|{'tags':{'cpu':'c1'},'v':2}",
         "t.v=1\nt.v=2\nwarning: name_field = tags.cpu\n"},
        {"{'id':1,'v':1}|{'id':2,'v':2}|{'id':3,'v':3}", "t.v=1\nt.v=2\nt.v=3\n"},
        {"[{'id':0,'v':1},{'id':1,'v':2}]", "t.0.v=1\nt.1.v=2\n"},
        {"{'v':1,'rx':[{'id':'g','rssi':-70}]}", "t.v=1\n"},
        {"oven v=1", "ended t\nignored t\n"},
    };
    expect_cases((struct mqtt_settings){.fields = WORDS("*v")}, cases, ARRAY_LENGTH(cases));
}

static void a_local_time_is_in_the_sections_zone(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'ts':'2026-01-01 00:59:00','a':1}|{'ts':'2025-12-31T23:59:30Z','a':2}",
         "t.a=1 @-60\nt.a=2 @-30\n"},
        {"[{'ts':'2025-10-26T01:50:00','a':1},{'ts':'2025-10-26T02:10:00','a':2},"
         "{'ts':'2025-10-26T02:50:00','a':3},{'ts':'2025-10-26T02:10:00','a':4}]",
         "t.a=1 @-5.7894e+06\nt.a=2 @-5.7882e+06\nt.a=3 @-5.7858e+06\nt.a=4 @-5.7846e+06\n"},
        {"{'ts':'2026/01/01 00:59:00','a':1}|{'ts':'1.1.2026 00:59:30','a':2}",
         "t.a=1 @-60\nt.a=2 @-30\n"},
        {"{'ts':'2025-03-30T02:30:00','a':1}",
         "rejected: t.ts: the time of arrival is used instead: the clocks in Europe/Madrid skip "
         "\"2025-03-30T02:30:00\"; check zone\n"
         "t.a=1\n"},
    };
    expect_cases((struct mqtt_settings){.time_field = "ts", .zone = "Europe/Madrid"}, cases,
                 ARRAY_LENGTH(cases));
}

static void a_unit_after_a_number_is_left_off(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"21.5 C|-3 C", "t=21.5\nt=-3\n"},
        {"['48%RH','-4.5°C','230V','1e3 Pa','7 m3/h','2 NTU','12 % rH','9µg/m³','0.5bar']",
         "t.0=48\nt.1=-4.5\nt.2=230\nt.3=1000\nt.4=7\nt.5=2\nt.6=12\nt.7=9\nt.8=0.5\n"},
        {"['4f3a','12AB','5G','1T02:10:00','1.2.3','0x1F','04C','9 am','2 doors open','1,"
         "5 V']",
         "ignored t.0\nignored t.1\nignored t.2\nignored t.3\nignored t.4\nignored t.5\n"
         "ignored t.6\nignored t.7\nignored t.8\nignored t.9\n"},
        {"{'mode':'24V'}", "t.mode=24V\n"},
        {"900 W|1.2 kW",
         "t=900\n"
         "warning: t has come in W and then in kW. The numbers are stored as they come\n"
         "t=1.2\n"},
    };
    expect_cases((struct mqtt_settings){0}, cases, ARRAY_LENGTH(cases));
}

static void line_protocol_is_named_under_its_topic(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"oven,z=1 c=180,fan=t 1767225540000000000\noven,z=2 c=9i,mode='eco' 1767225570\n",
         "t.oven.z=1.c=180 @-60\nt.oven.z=2.c=9 @-30\nt.oven.z=2.mode=eco @-30\n"},
        {"kiln\nkiln a=1",
         "rejected: t: line 1: it has no field; write, for example, boiler flow=3.5\n"
         "t.kiln.a=1\n"},
        {"oven fan=1", "ignored t\n"},
    };
    expect_cases(
        (struct mqtt_settings){.format = PAYLOAD_INFLUX, .fields = WORDS("c", "*mode", "kiln.*")},
        cases, ARRAY_LENGTH(cases));
}

static void retained_parts_count_only_with_their_own_times(void **state)
{
    (void)state;
    struct mqtt_payload payload = {"t", "m a=1\nm b=2 1767225540", .retained = true};
    assert_string_equal(read_with(payload, (struct mqtt_settings){.format = PAYLOAD_INFLUX}),
                        "ignored t.m.a\nt.m.b=2 @-60\n");
    payload.text = "{\"a\":1,\"log\":[{\"ts\":1767225540,\"b\":2}]}";
    assert_string_equal(read_with(payload, (struct mqtt_settings){.time_field = "ts"}),
                        "t.log.b=2 @-60\nignored t\n");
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
        cmocka_unit_test(a_name_tells_apart_the_devices_of_a_topic),
        cmocka_unit_test(a_list_of_named_values_gives_a_channel_for_each),
        cmocka_unit_test(fields_of_items_may_be_given_from_the_top),
        cmocka_unit_test(a_bad_quality_that_is_not_heeded_gets_a_warning),
        cmocka_unit_test(a_batch_gives_each_reading_its_own_time),
        cmocka_unit_test(a_batch_may_be_pairs),
        cmocka_unit_test(items_that_are_different_things_keep_their_positions),
        cmocka_unit_test(what_may_be_mixed_gets_a_warning_that_names_the_key),
        cmocka_unit_test(a_local_time_is_in_the_sections_zone),
        cmocka_unit_test(a_unit_after_a_number_is_left_off),
        cmocka_unit_test(line_protocol_is_named_under_its_topic),
        cmocka_unit_test(retained_parts_count_only_with_their_own_times),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
