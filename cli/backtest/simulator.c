#include "backtest/simulator.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/times.h"

int simulator_start(struct simulator *simulator, struct error *err)
{
    simulator->known = simulator->schedule.not_before = INT64_MIN;
    simulator->stocks = calloc(simulator->settings->spec->target_count, sizeof *simulator->stocks);
    return simulator->stocks ? 0 : error_no_memory(err);
}

void simulator_free(struct simulator *simulator)
{
    evaluator_free(simulator->evaluator);
    model_bundle_free(simulator->serving);
    model_bundle_free(simulator->predecessor);
    free(simulator->stocks);
}

/* Puts a deployment into effect. It may name the two versions that are held, and `newest`, which
 * this takes over. */
static int deploy(struct simulator *simulator, const struct deployment *next,
                  struct model_bundle *newest, struct error *err)
{
    struct model_bundle *const held[] = {simulator->serving, simulator->predecessor, newest};
    const int64_t versions[] = {simulator->deployment.serving, simulator->deployment.predecessor,
                                next->serving};
    struct model_bundle *serving = NULL, *predecessor = NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(held); i++) {
        if (held[i] && versions[i] == next->serving)
            serving = held[i];
        if (held[i] && versions[i] == next->predecessor)
            predecessor = held[i];
    }
    const bool corrects = simulator->settings->correction == SETTINGS_CORRECTION_ON;
    struct evaluator *evaluator =
        evaluator_start((struct evaluator_models){serving, predecessor, corrects, NULL},
                        simulator->evaluator, &simulator->source, simulator->known, err);
    if (!evaluator) {
        model_bundle_free(newest);
        return -1;
    }
    evaluator_free(simulator->evaluator);
    for (size_t i = 0; i < ARRAY_LENGTH(held); i++)
        if (held[i] != serving && held[i] != predecessor)
            model_bundle_free(held[i]);
    simulator->evaluator = evaluator;
    simulator->serving = serving;
    simulator->predecessor = predecessor;
    simulator->deployment = *next;
    return 0;
}

static int announce(const struct simulator *simulator, struct round_report *report,
                    struct error *err)
{
    report->version = simulator->deployment.serving;
    return simulator->listener.on_report(simulator->listener.context, report, err);
}

static int roll_back_if_worse(struct simulator *simulator, int64_t now, struct error *err)
{
    struct round_report report = ROUND_REPORT_EMPTY;
    if (!evaluator_calls_for_rollback(simulator->evaluator, &report.verdict))
        return 0;
    round_report_set_cause(&report, now, "rollback");
    struct deployment next = simulator->deployment;
    report.replaced = next.serving;
    deployment_roll_back(&next, next.predecessor, false);
    return deploy(simulator, &next, NULL, err) ? -1 : announce(simulator, &report, err);
}

struct step_count {
    int64_t step, delay;
    int64_t last_end;
    struct channel_stock *stock;
};

static bool count_step(void *context, const struct sample *sample)
{
    struct step_count *steps = context;
    struct channel_stock *stock = steps->stock;
    const int64_t end = time_step_end(time_add(sample->time, steps->delay), steps->step);
    if (stock->count == 0 || sample->time < stock->first)
        stock->first = sample->time;
    if (stock->count == 0 || sample->time > stock->last)
        stock->last = sample->time;
    stock->revision = stock->count += end != steps->last_end;
    steps->last_end = end;
    return true;
}

/* Counts the steps since `after` that have a label, and says whether there are any. Or returns -1.
 */
static int count_labels(struct simulator *simulator, int64_t after, struct error *err)
{
    const struct feature_spec *spec = simulator->settings->spec;
    bool has_new = false;
    for (size_t t = 0; t < spec->target_count; t++) {
        /* A formula has no more labels than any channel beneath it. */
        const struct channel_read read = channel_spec_read(&spec->targets[t], 0);
        const struct channel_spec *target = read.channel;
        struct step_count steps = {spec->step, channel_read_delay(&read, spec->step), INT64_MAX,
                                   &simulator->stocks[t]};
        for (size_t i = 0; i < channel_spec_names(target); i++)
            if (simulator->source.scan(simulator->source.context, channel_spec_name(target, i),
                                       time_add(after, -steps.delay),
                                       time_add(simulator->known, -steps.delay), count_step, &steps,
                                       err))
                return -1;
        has_new |= steps.last_end != INT64_MAX;
    }
    return has_new;
}

int simulator_evaluate(struct simulator *simulator, int64_t now, int64_t known, struct error *err)
{
    const int64_t before = simulator->known;
    simulator->known = time_add(known, -time_phase(known, simulator->settings->spec->step));
    const int has_new = simulator->known > before ? count_labels(simulator, before, err) : 0;
    if (has_new <= 0 || !simulator->evaluator)
        return has_new < 0 ? -1 : 0;

    struct findings findings = {0};
    int result = evaluator_update(simulator->evaluator, &simulator->source, simulator->known,
                                  EVALUATOR_NO_CHANGE, &findings, err);
    for (size_t i = 0; result == 0 && i < findings.count; i++) {
        findings.items[i].version = simulator->deployment.serving;
        result =
            simulator->listener.on_finding(simulator->listener.context, &findings.items[i], err);
    }
    free(findings.items);
    return result ? -1 : roll_back_if_worse(simulator, now, err);
}

static int promote(struct simulator *simulator, struct tanhd_model *model, struct error *err)
{
    struct deployment next = simulator->deployment;
    deployment_promote(&next, ++simulator->newest_version,
                       simulator->evaluator && evaluator_is_in_doubt(simulator->evaluator));
    struct model_bundle *bundle = model_bundle_open(model, err);
    return bundle ? deploy(simulator, &next, bundle, err) : -1;
}

static int run_round(struct simulator *simulator, enum schedule_cause cause,
                     const struct dataset *dataset, int64_t now, struct error *err)
{
    const struct round_task task = {
        .config = &simulator->settings->train,
        .spec = round_spec(simulator->settings->spec, simulator->serving),
        .dataset = dataset,
        .incumbent = simulator->serving,
        .window = &simulator->settings->window,
        .source = &simulator->source,
        .now = simulator->known,
        .trainer = simulator->trainer,
    };
    struct round_report report = ROUND_REPORT_EMPTY;
    round_report_set_cause(&report, now, schedule_cause_name(cause));
    struct tanhd_model *model = NULL;
    int result = round_report_set_window(&report, dataset, err);
    if (result == 0)
        result = round_run(&task, &model, &report, err);
    diagnosis_add_verdict(&simulator->diagnosis, &report.verdict);
    if (model)
        result = promote(simulator, model, err);
    if (result == 0)
        result = announce(simulator, &report, err);
    round_report_free(&report);
    return result;
}

/* The inputs are all there from the start. */
static struct channel_stock read_stock(const void *context, const struct feature_source *source)
{
    const struct simulator *simulator = context;
    if (source->role != SOURCE_TARGET)
        return (struct channel_stock){.count = 1};
    return simulator->stocks[source->channel - simulator->settings->spec->targets];
}

int simulator_train(struct simulator *simulator, int64_t now, struct error *err)
{
    const struct model_settings *settings = simulator->settings;
    const struct schedule_rules rules = settings_schedule_rules(settings);
    struct schedule_data data =
        schedule_survey(settings->spec, read_stock, simulator, simulator->known, now);
    if (simulator->serving)
        schedule_add_evaluation(&data, evaluator_snapshot(simulator->evaluator),
                                simulator->serving);
    const struct schedule_plan plan = schedule_plan(&simulator->schedule, &rules, &data, now);
    if (plan.at > now)
        return 0;

    schedule_started(&simulator->schedule, &data);
    struct dataset dataset;
    if (dataset_build(&dataset, round_spec(settings->spec, simulator->serving), &settings->window,
                      &simulator->source, simulator->known, err))
        return -1;
    const int64_t rows = (int64_t)dataset.count;
    const int result =
        rows >= plan.least_rows ? run_round(simulator, plan.cause, &dataset, now, err) : 0;
    schedule_ended(&simulator->schedule, &plan, rows, simulator->serving != NULL, now);
    dataset_free(&dataset);
    return result;
}

int simulator_diagnose(struct simulator *simulator, struct error *err)
{
    if (evaluator_check_channels(simulator->evaluator, &simulator->source, simulator->known, err))
        return -1;
    diagnosis_update(&simulator->diagnosis, evaluator_snapshot(simulator->evaluator),
                     simulator->serving);
    return 0;
}
