/* The registry of models: what it keeps over a reload, and what it announces. */
#include <jansson.h>
#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/times.h"
#include "config/load.h"
#include "expect.h"
#include "features/sample_set.h"
#include "models/registry.h"
#include "train/round.h"

#define MODEL(name, keys) "[model " name "]\ninputs = x\ntarget = y\nstep = 1s\nsteps = 5\n" keys

static struct rig {
    struct registry registry;
    struct registry_listener listener;
    struct settings *settings;
    char heard[512];
    struct error err;
} rig;

static void on_event(void *context, const struct model_event *event)
{
    (void)context;
    static const char *const kinds[] = {"added",    "kept",    "removed",
                                        "deployed", "finding", "evaluated"};
    const struct model *model = event->model;
    /* A listener may look any model up, and must find the registry as the event leaves it. */
    assert_ptr_equal(registry_find(&rig.registry, model->settings->name, NULL),
                     event->kind == MODEL_REMOVED ? NULL : model);
    text_append(rig.heard, sizeof rig.heard, "%s %s", kinds[event->kind], model->settings->name);
    if (event->has_new_version)
        text_append(rig.heard, sizeof rig.heard, " v%d", (int)model_version_number(model->serving));
    text_append(rig.heard, sizeof rig.heard, ";");
}

static void expect_heard(const char *events)
{
    assert_string_equal(rig.heard, events);
    rig.heard[0] = '\0';
}

static int set_up(void **state)
{
    (void)state;
    rig = (struct rig){.listener = {.on_event = on_event}};
    registry_listen(&rig.registry, &rig.listener);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    registry_free(&rig.registry);
    settings_free(rig.settings);
    return 0;
}

static struct settings *parse(const char *text)
{
    struct settings *settings = settings_parse(text, "test", "/", NULL, &rig.err);
    expect_success(settings ? 0 : -1, &rig.err);
    return settings;
}

/* Takes over `stored`, the version that the store has of the first model, or NULL. */
static void configure(const char *text, struct model_version *stored)
{
    struct settings *old = rig.settings;
    struct model_state states[MODEL_SLOTS] = {{.serving = stored}};
    rig.settings = parse(text);
    registry_configure(&rig.registry, rig.settings, states);
    model_state_free(&states[0]);
    settings_free(old);
}

static struct model_version *train(const char *text, int64_t number)
{
    struct settings *settings = parse(text);
    const struct model_settings *model = &settings->models[0];
    struct sample_set *samples = sample_set_create(&rig.err);
    for (int i = 1; i <= 50; i++) {
        sample_set_add(samples, "x", &(struct sample){i * SECOND, .number = sin(i)}, &rig.err);
        sample_set_add(samples, "y", &(struct sample){i * SECOND, .number = 2 * sin(i)}, &rig.err);
    }
    const struct sample_source source = sample_set_source(samples);
    struct dataset dataset;
    expect_success(
        dataset_build(&dataset, model->spec, &model->window, &source, INT64_MAX, &rig.err),
        &rig.err);
    struct runner runner = settings_runner(settings, NULL);
    runner.device = RUNNER_CPU;
    const struct round_task task = {&model->train, model->spec, &dataset,
                                    .trainer = {runner_train, &runner}};
    struct round_report report = ROUND_REPORT_EMPTY;
    struct tanhd_model *trained;
    expect_success(round_run(&task, &trained, &report, &rig.err), &rig.err);

    struct stored_model stored = {
        number,
        .round = version_record_format(&report, model->training_keys, &(struct schedule_data){0})};
    struct tanhd_error cause;
    stored.file = tanhd_model_save(trained, &stored.size, &cause);
    tanhd_model_free(trained);
    round_report_free(&report);
    dataset_free(&dataset);
    sample_set_free(samples);
    settings_free(settings);
    return model_version_create(&stored, &rig.err);
}

static const struct model *find(const char *name)
{
    return registry_find(&rig.registry, name, &rig.err);
}

static void deploy(const char *name, struct model_version *version)
{
    const struct deployment deployment = {.serving = model_version_number(version)};
    registry_deploy(&rig.registry, name, DEPLOY_ROUND, &deployment, version, NULL);
    model_version_release(version);
}

static void a_reload_keeps_each_model_in_its_slot(void **state)
{
    (void)state;
    configure(MODEL("a", "") MODEL("b", ""), NULL);
    expect_heard("added a;added b;");
    const struct model *b = find("b");
    const size_t slot = b->slot;

    configure(MODEL("c", "") MODEL("d", "") MODEL("B", ""), NULL);
    expect_heard("removed a;added c;added d;kept B;");
    assert_ptr_equal(find("b"), b);
    assert_int_equal(b->slot, slot);
    assert_ptr_equal(rig.registry.models[2], b);
    assert_true(find("c")->slot != slot && find("d")->slot != slot &&
                find("c")->slot != find("d")->slot);
    assert_null(find("a"));
    assert_int_equal(rig.err.code, ERROR_UNKNOWN_MODEL);
    expect_text_has(rig.err.message, "configured: c, d, B");
}

static void a_full_registry_can_be_replaced_whole(void **state)
{
    (void)state;
    static char text[MODEL_SLOTS * 80];
    for (int generation = 0; generation < 2; generation++) {
        text[0] = '\0';
        for (int i = 0; i < MODEL_SLOTS; i++)
            text_append(text, sizeof text, MODEL("m%d", ""), generation * MODEL_SLOTS + i);
        configure(text, NULL);
    }
    bool taken[MODEL_SLOTS] = {0};
    for (size_t i = 0; i < MODEL_SLOTS; i++) {
        assert_false(taken[rig.registry.models[i]->slot]);
        taken[rig.registry.models[i]->slot] = true;
    }
}

static void every_way_to_a_new_version_is_announced(void **state)
{
    (void)state;
    configure(MODEL("a", ""), train(MODEL("a", ""), 1));
    expect_heard("added a v1;");
    deploy("a", train(MODEL("a", ""), 2));
    expect_heard("deployed a v2;");
    registry_deploy(&rig.registry, "a", DEPLOY_PAUSE, &(struct deployment){2, .paused = true}, NULL,
                    NULL);
    expect_heard("deployed a;");
    assert_true(find("a")->deployment.paused);
    deploy("removed", train(MODEL("a", ""), 3));
    expect_heard("");

    /* The store has only an older one left. */
    configure(MODEL("a", ""), train(MODEL("a", ""), 1));
    expect_heard("kept a;");
    assert_int_equal(model_version_number(find("a")->serving), 2);
}

static void only_keys_that_shape_a_model_outdate_it(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        bool outdates;
    } cases[] = {
        {MODEL("a", "retrain_every = 1d\nmin_rows = 9\non_drift = report\n"), false},
        {MODEL("a", "lags = 0-1\n"), true},
        {MODEL("a", "window = 1d\n"), true},
        {MODEL("a", "seed = 4\n"), true},
        {MODEL("a", "coverage = 80%\n"), true},
        {MODEL("a", "recipe = plain\n"), true},
        {MODEL("a", "layers = dense(1)\n"), true},
        {MODEL("a", ""), false},
    };
    configure(MODEL("a", ""), train(MODEL("a", ""), 1));
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        configure(cases[i].text, NULL);
        assert_int_equal(find("a")->outdated, cases[i].outdates);
    }
}

/* If they were spelt otherwise, an upgrade would outdate every version. */
static void training_keys_are_spelt_as_stored_versions_have_them(void **state)
{
    (void)state;
    configure(MODEL("a", "window = 2s\nequations = k * x\nparameters = k=1\nhorizon = 1s\n"), NULL);
    json_t *keys = json_loads(find("a")->settings->training_keys, 0, NULL);
    json_t *stored =
        json_loads("{\"recipe\":\"auto\",\"layers\":\"\",\"members\":0,\"steps\":5,\"batch\":0,"
                   "\"learning_rate\":0.0,\"seed\":0,\"window_rows\":0,\"window_span\":2000000000,"
                   "\"coverage\":0.9,\"dynamics\":{\"equations\":\"k * x\",\"states\":\"\","
                   "\"parameters\":\"k=1\",\"time_unit\":1000000000,\"substeps\":0}}",
                   0, NULL);
    assert_true(json_equal(keys, stored));
    json_decref(keys);
    json_decref(stored);
}

static void evaluate(int64_t version)
{
    const struct model_bundle *bundle = find("a")->serving->bundle;
    struct error_tracker *blank = calloc(1, error_tracker_size(bundle));
    const struct eval_snapshot snapshot = {blank, .before = blank};
    struct eval_result result = {version,
                                 .snapshot = eval_snapshot_copy(&snapshot, bundle, &rig.err)};
    free(blank);
    findings_add(&result.findings, &(struct finding){.kind = FINDING_DRIFT}, &rig.err);
    registry_evaluate(&rig.registry, "a", &result);
    eval_result_free(&result);
}

static void a_snapshot_belongs_to_one_version(void **state)
{
    (void)state;
    configure(MODEL("a", ""), train(MODEL("a", ""), 1));
    evaluate(1);
    assert_non_null(find("a")->snapshot);
    deploy("a", train(MODEL("a", ""), 2));
    assert_null(find("a")->snapshot);
    evaluate(1);
    assert_null(find("a")->snapshot);
    expect_heard("added a v1;finding a;evaluated a;deployed a v2;finding a;");
}

static void a_version_in_use_outlives_its_model(void **state)
{
    (void)state;
    configure(MODEL("a", ""), train(MODEL("a", ""), 1));
    struct model_version *held = model_version_retain(find("a")->serving);
    configure("", NULL);
    assert_int_equal(held->references, 1);
    assert_string_equal(held->spec->features[0].name, "x");
    model_version_release(held);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_reload_keeps_each_model_in_its_slot),
        TEST(a_full_registry_can_be_replaced_whole),
        TEST(every_way_to_a_new_version_is_announced),
        TEST(only_keys_that_shape_a_model_outdate_it),
        TEST(training_keys_are_spelt_as_stored_versions_have_them),
        TEST(a_snapshot_belongs_to_one_version),
        TEST(a_version_in_use_outlives_its_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
