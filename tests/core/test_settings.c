#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/times.h"
#include "config/load.h"
#include "expect.h"

#define BROKER "[mqtt m]\nurl = mqtt://localhost\ntopics = t\n"
#define MODEL "[model m]\ninputs = a, b\ntarget = y\nstep = 1h\n"

static struct settings *parse_with(const char *text, const struct settings_overrides *overrides)
{
    struct error err;
    struct settings *settings = settings_parse(text, "t.ini", "/etc/here", overrides, &err);
    if (!settings) {
        fail_msg("%s", err.message);
        abort();
    }
    return settings;
}

static struct settings *parse(const char *text)
{
    return parse_with(text, NULL);
}

static void expect_refusal(const char *text, const char *message)
{
    struct error err;
    if (settings_parse(text, "t.ini", "/", NULL, &err))
        fail_msg("this was taken: %s", text);
    assert_int_equal(err.code, ERROR_CONFIG);
    expect_text_has(err.message, message);
}

static void keys_that_are_left_out_have_their_defaults(void **state)
{
    (void)state;
    struct settings *settings = parse(MODEL);
    const struct model_settings *model = &settings->models[0];
    assert_string_equal(settings->socket, "/run/tanhd/tanhd.sock");
    assert_int_equal(settings->commit_every, 5 * SECOND);
    assert_int_equal(settings->threads, 2);
    expect_near(settings->gpu_share, 0.5);
    assert_int_equal(model->window.rows, 20000);
    assert_int_equal(model->window.bytes, DATASET_MAX_BYTES);
    assert_int_equal(model->min_rows, 30);
    assert_int_equal(model->retrain_every, HOUR);
    assert_int_equal(model->spec->inputs[0].hold, 3 * HOUR);
    settings_free(settings);
}

static void keys_reach_their_fields(void **state)
{
    (void)state;
    struct settings *settings =
        parse("[daemon]\nstate = data\n[training]\ndevice = CPU\nprecision = fp32\n"
              "gpu_share = 25 %\n" MODEL "window = 10h\nrecipe = plain\nmembers = 3\nsteps = 1e4\n"
              "batch = 50\nlearning_rate = 1e-3\nseed = 18446744073709551615\n"
              "layers = dense(8, tanh)\n  dense(1)\n");
    const struct model_settings *model = &settings->models[0];
    assert_string_equal(settings->state, "/etc/here/data");
    assert_int_equal(settings->device, RUNNER_CPU);
    assert_int_equal(settings->precision, SETTINGS_PRECISION_FP32);
    expect_near(settings->gpu_share, 0.25);
    assert_int_equal(model->window.span, 10 * HOUR);
    assert_int_equal(model->min_rows, 10);
    assert_int_equal(model->train.method, TRAIN_PLAIN);
    assert_int_equal(model->train.members, 3);
    assert_int_equal(model->train.steps, 10000);
    assert_int_equal(model->train.batch, 50);
    assert_int_equal(model->train.seed, UINT64_MAX);
    expect_near(model->train.learning_rate, 0.001);
    assert_string_equal(model->train.layers, "dense(8, tanh),dense(1)");
    settings_free(settings);
}

static void a_file_reads_the_same_however_it_was_typed(void **state)
{
    (void)state;
    const char *const texts[] = {
        "\xEF\xBB\xBF[model m]\r\ninputs = a, b\r\ntarget = y\r\nstep = 1h",
        "[ Model  \"M\" ] ; note\nINPUTS: A,B,\nTarget='y'\nStep = \"60 min\"\n",
        "  [model m] # note\n    inputs = a, b\n\ttarget = y # the lab's\n    step = 1 h ; note\n",
        "[model m]\ninputs =\n  a ; first\n\n  # between\n  \"b\"\ntarget = y\nstep\xC2\xA0= 1h\n",
        "[daemon]\r[model m]\rinputs = a,\r b\rtarget = y\rstep = 3600s\r",
    };
    struct settings *clean = parse(MODEL);
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
        struct settings *typed = parse(texts[i]);
        assert_true(feature_spec_equal(typed->models[0].spec, clean->models[0].spec));
        settings_free(typed);
    }
    settings_free(clean);
}

static void names_keep_their_punctuation(void **state)
{
    (void)state;
    const char *const want[] = {"a, b ; c", "Pump #1", "5\" pipe", "boiler.unit=a.flow", "14:Wind",
                                "p08",      "p09",     "p10",      "Flow [l/s]"};
    struct settings *settings =
        parse("[model m]\ntarget = y\nstep = 1s\ninputs = \"a, b ; c\", Pump #1, 5\" pipe\n"
              "  boiler.unit=a.flow,\n  14:Wind, p{08-10}, Flow [l/s]\n"
              "[channel Flow [l/s]]\nscale = 2\n");
    const struct feature_spec *spec = settings->models[0].spec;
    assert_int_equal(spec->input_count, ARRAY_LENGTH(want));
    for (size_t i = 0; i < ARRAY_LENGTH(want); i++)
        assert_string_equal(spec->inputs[i].name, want[i]);
    expect_near(spec->inputs[8].scale, 2);
    settings_free(settings);
}

static void long_lines_and_section_names_are_not_cut(void **state)
{
    (void)state;
    static char text[80000];
    size_t length = (size_t)sprintf(text, "[model %0300d]\ntarget = y\nstep = 1s\ninputs = ", 7);
    for (int i = 0; i < 5000; i++)
        length += (size_t)sprintf(text + length, "sensor%04d, ", i);
    struct settings *settings = parse(text);
    assert_int_equal(strlen(settings->models[0].name), 300);
    assert_int_equal(settings->models[0].spec->input_count, 5000);
    settings_free(settings);
    memset(text + length, 'a', 6000);
    expect_refusal(text, "t.ini:4: the line is longer than the limit of 64 KiB");
}

static void later_channel_sections_override_earlier_ones_key_by_key(void **state)
{
    (void)state;
    struct settings *settings = parse("[channel *]\nscale = 2\nhold = 1d\n"
                                      "[model m]\ninputs = a{0-2}\ntarget = y\nstep = 1h\n"
                                      "[channel a{1-2}]\nscale = 3\n[channel A2]\nhold = 0s\n"
                                      "[channel door]\nfrom = z2m/door\ncategories = open, shut\n");
    const struct channel_spec *inputs = settings->models[0].spec->inputs;
    expect_near(inputs[0].scale, 2);
    expect_near(inputs[2].scale, 3);
    assert_int_equal(inputs[1].hold, DAY);
    assert_int_equal(inputs[2].hold, 0);
    assert_string_equal(settings_categories(settings, "Z2M/door")->items[1], "shut");
    assert_null(settings_categories(settings, "a0"));
    settings_free(settings);
}

static void mistakes_are_named_with_their_line(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"[training]\n\nthreads = 0", "t.ini:3: [training] threads is 0; expected a whole number"},
        {MODEL "horizn = 1h", "t.ini:5: [model m] has no key horizn; did you mean \"horizon\"?"},
        {MODEL "colour = red", "it has inputs, target, step"},
        {MODEL "threads = 1", "belongs in [training]"},
        {"[modle m]", "t.ini:1: there is no section [modle]; did you mean \"model\"?"},
        {"[nox]",
         "[nox]. The sections are [daemon], [store], [training], [sysfs], [http], [channel NAME]"},
        {"[model]", "needs a name"},
        {"[model m", "t.ini:1: a section's line must end with ]"},
        {"step = 1h", "before any section"},
        {"[model m]\n", "t.ini:1: [model m]: it needs a target"},
        {"[model m]\ninputs = a\ntarget = y", "it needs a step"},
        {"[model m]\ninputs = a,\nb", "t.ini:3: \"b\" is not KEY = VALUE"},
        {"[model m]\ninputs = \"a, b", "quotes"},
        {"[model m]\ninputs = caf\xE9", "t.ini:2: this is not UTF-8"},
        {MODEL "step = 2h", "t.ini:5: [model m] has step already, on line 4"},
        {MODEL "  2h", "takes one value"},
        {MODEL MODEL, "t.ini:5: [model m]: there is a model of that name already"},
        {MODEL "retrain_every = 60", "with a unit"},
        {MODEL "horizon = 90m", "not a multiple of step 1h"},
        {MODEL "lags = 3-1", "expected steps back"},
        {MODEL "lags = 0-2, 2", "lag 2 is listed twice"},
        {MODEL "lags = 0-9000", "18002 features; the limit is 16384"},
        {MODEL "lags = 0-4000000000", "at most 16384 items"},
        {MODEL "summary = median", "expected mean, std, min or max"},
        {MODEL "zone = Mars", "no time zone"},
        {MODEL "zone = US/Nowhere", "tzdata-legacy"},
        {MODEL "coverage = 90", "expected 1% to 99.9%"},
        {MODEL "window = 20\nmin_rows = 21", "t.ini:6: [model m]: min_rows is 21"},
        {MODEL "layers = dense(2)", "t.ini:5: [model m]: layers"},
        {MODEL "[channel a]\nmin = 2\nmax = 1", "t.ini:6: [channel a]: min 2 is above max 1"},
        {MODEL "[channel a]\ncategories = 1, 1.0", "listed twice"},
        {MODEL "[channel a*]\nfrom = c", "from is for one channel"},
        {MODEL "[channel c]\nfrom = a", "a is another name of the channel c"},
        {"[model m]\ninputs = a\ntarget = y, z\nstep = 1h\n[channel z]\ncategories = p, q",
         "must be the only target"},
        {"[mqtt home]\nurl = broker", "expected mqtt://"},
        {BROKER "format = influx\nname_field = id", "name_field is for format = json"},
        {BROKER "zone = UTC", "zone needs a time_field"},
        {BROKER "good_quality = 0", "needs a quality_field"},
        {BROKER "name_field = a, b, c, d, e", "at most 4"},
        {"[sysfs]\nread = termal", "expected thermal, power, load or fan"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        expect_refusal(cases[i][0], cases[i][1]);
}

static void a_model_may_see_its_target_only_with_a_horizon(void **state)
{
    (void)state;
    expect_refusal(MODEL "target_lags = 0-2", "its own label");
    expect_refusal("[model m]\ninputs = a, Y\ntarget = y\nstep = 1h", "its own label");
    expect_refusal(MODEL "[channel a]\nfrom = raw\n[channel y]\nfrom = raw", "its own label");
    settings_free(parse(MODEL "target_lags = 0-2\nhorizon = 1h"));
}

static void publish_is_the_start_of_a_topic_and_needs_no_topics(void **state)
{
    (void)state;
    struct settings *settings = parse("[mqtt home]\nurl = mqtt://broker\npublish = plant/tanhd");
    assert_string_equal(settings->brokers[0].publish, "plant/tanhd");
    settings_free(settings);
    const char *const wrong[] = {"a/#", "a/+/b", "$SYS", "a/"};
    for (size_t i = 0; i < ARRAY_LENGTH(wrong); i++) {
        char text[96];
        snprintf(text, sizeof text, "[mqtt a]\nurl = mqtt://broker\npublish = %s", wrong[i]);
        expect_refusal(text, "t.ini:3: [mqtt a]: publish must be the start of a topic");
    }
}

static void addresses_are_read_as_people_type_them(void **state)
{
    (void)state;
    struct settings *settings =
        parse("[mqtt a]\nurl = MQTTS://broker/\ntopics = a/+/b\n"
              "[mqtt b]\nurl = mqtt://[::1]:1884\ntopics = #\n[http]\nlisten = localhost:8086\n");
    const struct address *a = &settings->brokers[0].url, *b = &settings->brokers[1].url;
    assert_true(a->uses_tls && a->port == 8883 && strcmp(a->host, "broker") == 0);
    assert_true(!b->uses_tls && b->port == 1884 && strcmp(b->host, "::1") == 0);
    assert_string_equal(settings->http.listen.host, "127.0.0.1");
    settings_free(settings);
    settings = parse("[http]\nlisten = unix:///run/a:b.sock\n");
    assert_string_equal(settings->http.listen.path, "/run/a:b.sock");
    settings_free(settings);

    expect_refusal("[http]\nlisten = 8086", "such as 127.0.0.1:8086");
    expect_refusal("[http]\nlisten = board:8086", "such as 127.0.0.1:8086");
    expect_refusal("[mqtt a]\nurl = mqtt://broker:99999", "expected mqtt://HOST");
    expect_refusal("[mqtt a]\nurl = mqtt://me@broker", "username and password_file");
    expect_refusal("[mqtt a]\nurl = mqtt://broker", "needs topics");
    expect_refusal("[mqtt a]\nurl = mqtt://broker\ntopics = a/#/b", "the whole last one");
    expect_refusal("[mqtt a]\nurl = mqtt://broker\ntopics = a\nca_file = ca.pem", "mqtts://");
}

static void overrides_replace_the_keys_of_one_model(void **state)
{
    (void)state;
    const char *items[] = {"step=2h", "lags = 0-3", "STEP=3h"};
    const struct settings_overrides overrides = {"M", items, 3};
    const char *text = MODEL "[model other]\ninputs = a\ntarget = y\nstep = 1h";
    struct settings *settings = parse_with(text, &overrides);
    assert_int_equal(settings->models[0].spec->step, 3 * HOUR);
    assert_int_equal(settings->models[0].spec->lags.count, 4);
    assert_int_equal(settings->models[1].spec->step, HOUR);

    struct error err;
    assert_null(settings_model(settings, "co", &err));
    assert_string_equal(err.message, "no model \"co\"; configured: m, other");
    settings_free(settings);
    items[1] = "lag=1";
    assert_null(settings_parse(text, "t.ini", "/", &overrides, &err));
    assert_string_equal(err.message, "--set: [model m] has no key lag; did you mean \"lags\"?");
}

static void the_number_of_models_is_limited(void **state)
{
    (void)state;
    static char text[20000];
    size_t length = 0;
    for (int i = 0; i <= SETTINGS_MAX_MODELS; i++)
        length += (size_t)sprintf(text + length, "[model m%d]\ninputs=a\ntarget=y\nstep=1s\n", i);
    expect_refusal(text, "[model m256]: the limit is 256 models");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_that_are_left_out_have_their_defaults),
        cmocka_unit_test(keys_reach_their_fields),
        cmocka_unit_test(a_file_reads_the_same_however_it_was_typed),
        cmocka_unit_test(names_keep_their_punctuation),
        cmocka_unit_test(long_lines_and_section_names_are_not_cut),
        cmocka_unit_test(later_channel_sections_override_earlier_ones_key_by_key),
        cmocka_unit_test(mistakes_are_named_with_their_line),
        cmocka_unit_test(a_model_may_see_its_target_only_with_a_horizon),
        cmocka_unit_test(publish_is_the_start_of_a_topic_and_needs_no_topics),
        cmocka_unit_test(addresses_are_read_as_people_type_them),
        cmocka_unit_test(overrides_replace_the_keys_of_one_model),
        cmocka_unit_test(the_number_of_models_is_limited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
