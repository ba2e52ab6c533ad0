#include "backtest/simulator.h"

#include "base/times.h"
#include "train/round.h"

struct step_count {
    int64_t step, delay;
    int64_t last, count;
};

static bool count_step(void *context, const struct sample *sample)
{
    struct step_count *steps = context;
    const int64_t end = time_step_end(time_add(sample->time, steps->delay), steps->step);
    steps->count += end != steps->last;
    steps->last = end;
    return true;
}

static int count_labels(struct simulator *simulator, int64_t after, int64_t until,
                        struct error *err)
{
    const struct feature_spec *rows = simulator->settings->rows;
    const struct channel_spec *target = &rows->targets[0];
    struct step_count steps = {rows->step, channel_spec_delay(target, rows->step), INT64_MAX, 0};
    for (size_t i = 0; i <= target->from.count; i++) {
        const char *name = i == 0 ? target->name : target->from.items[i - 1];
        if (simulator->source.scan(simulator->source.context, name, time_add(after, -steps.delay),
                                   time_add(until, -steps.delay), count_step, &steps, err))
            return -1;
    }
    simulator->labels += steps.count;
    return 0;
}

/* Takes over `report`. */
static void record(const struct simulator *simulator, json_t *report, const char *cause,
                   int64_t now)
{
    char time[TIME_TEXT_SIZE];
    json_t *entry = json_pack("{s:s, s:s, s:I}", "time", time_format(now, time), "cause", cause,
                              "version", (json_int_t)simulator->version);
    json_object_update(entry, report);
    json_array_append_new(simulator->history, entry);
    json_decref(report);
}

static int follow_anew(struct simulator *simulator, struct evaluator_models models,
                       struct error *err)
{
    struct evaluator *next =
        evaluator_start(models, simulator->evaluator, &simulator->source, simulator->known, err);
    if (!next)
        return -1;
    evaluator_free(simulator->evaluator);
    simulator->evaluator = next;
    return 0;
}

static int roll_back(struct simulator *simulator, const struct verdict *verdict, int64_t now,
                     struct error *err)
{
    if (follow_anew(simulator, (struct evaluator_models){simulator->predecessor, NULL}, err))
        return -1;
    json_t *report = json_pack("{s:I}", "replaced", (json_int_t)simulator->version);
    model_bundle_free(simulator->serving);
    simulator->serving = simulator->predecessor;
    simulator->version = simulator->predecessor_version;
    simulator->predecessor = NULL;
    verdict_report(verdict, report);
    record(simulator, report, "rollback", now);
    return 0;
}

static int promote(struct simulator *simulator, struct tanhd_model *model, struct error *err)
{
    const bool keeps_predecessor =
        simulator->evaluator && evaluator_is_in_doubt(simulator->evaluator);
    struct model_bundle *bundle = model_bundle_open(model, err);
    const struct evaluator_models models = {bundle, keeps_predecessor ? simulator->predecessor
                                                                      : simulator->serving};
    if (!bundle || follow_anew(simulator, models, err)) {
        model_bundle_free(bundle);
        return -1;
    }
    model_bundle_free(keeps_predecessor ? simulator->serving : simulator->predecessor);
    if (!keeps_predecessor) {
        simulator->predecessor = simulator->serving;
        simulator->predecessor_version = simulator->version;
    }
    simulator->serving = bundle;
    simulator->version = ++simulator->newest_version;
    return 0;
}

static int train(struct simulator *simulator, const struct schedule_plan *plan,
                 const struct dataset *dataset, int64_t now, struct error *err)
{
    const struct round_task task = {
        .config = &simulator->settings->train,
        .rows = simulator->settings->rows,
        .dataset = dataset,
        .incumbent = simulator->serving,
        .trainer = simulator->trainer,
    };
    json_t *report = json_pack("{s:I}", "rows", (json_int_t)dataset->count);
    struct tanhd_model *model;
    if (round_run(&task, &model, report, err) || (model && promote(simulator, model, err))) {
        json_decref(report);
        return -1;
    }
    if (model && simulator->importance)
        importance_take_donors(simulator->importance, dataset);
    simulator->rounds++;
    record(simulator, report, schedule_cause_name(plan->cause), now);
    if (simulator->serving)
        schedule_trained(&simulator->schedule, (int64_t)dataset->count, now);
    else
        schedule_failed(&simulator->schedule, plan, now);
    return 0;
}

static int run_round_if_due(struct simulator *simulator, int64_t now, struct error *err)
{
    const struct model_settings *settings = simulator->settings;
    const struct schedule_rules rules = settings_schedule_rules(settings);
    const struct schedule_data data = {
        .labels = simulator->labels,
        .label_revision = simulator->labels,
        .revision = simulator->labels,
        .drifting =
            simulator->serving &&
            eval_snapshot_is_drifting(evaluator_snapshot(simulator->evaluator), simulator->serving),
    };
    const struct schedule_plan plan = schedule_plan(&simulator->schedule, &rules, &data, now);
    if (plan.at > now)
        return 0;
    schedule_started(&simulator->schedule, &data);
    struct dataset dataset;
    if (dataset_build(&dataset, settings->rows, &settings->window, &simulator->source,
                      simulator->known, err))
        return -1;
    int result = 0;
    if ((int64_t)dataset.count >= plan.least_rows)
        result = train(simulator, &plan, &dataset, now, err);
    else
        schedule_looked(&simulator->schedule, &plan, (int64_t)dataset.count, now);
    dataset_free(&dataset);
    return result;
}

static int follow(struct simulator *simulator, int64_t now, struct error *err)
{
    const size_t first = json_array_size(simulator->events);
    if (evaluator_update(simulator->evaluator, &simulator->source, simulator->known,
                         EVALUATOR_NO_CHANGE, simulator->events, err))
        return -1;
    for (size_t i = first; i < json_array_size(simulator->events); i++)
        json_object_set_new(json_array_get(simulator->events, i), "version",
                            json_integer(simulator->version));
    struct verdict verdict;
    return evaluator_calls_for_rollback(simulator->evaluator, &verdict)
               ? roll_back(simulator, &verdict, now, err)
               : 0;
}

int simulator_evaluate(struct simulator *simulator, int64_t now, int64_t known, struct error *err)
{
    if (!simulator->has_started) {
        simulator->has_started = true;
        simulator->known = simulator->schedule.not_before = INT64_MIN;
    }
    const int64_t labels = simulator->labels, before = simulator->known;
    simulator->known = time_add(known, -time_phase(known, simulator->settings->rows->step));
    if (simulator->known > before && count_labels(simulator, before, simulator->known, err))
        return -1;
    return simulator->labels > labels && simulator->evaluator ? follow(simulator, now, err) : 0;
}

int simulator_advance(struct simulator *simulator, int64_t now, int64_t known, struct error *err)
{
    return simulator_evaluate(simulator, now, known, err) ? -1
                                                          : run_round_if_due(simulator, now, err);
}

void simulator_free(struct simulator *simulator)
{
    evaluator_free(simulator->evaluator);
    model_bundle_free(simulator->serving);
    model_bundle_free(simulator->predecessor);
}
