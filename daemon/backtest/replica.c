#include "backtest/replica.h"

#include "base/times.h"
#include "learn/round.h"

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

static int count_labels(struct replica *replica, int64_t after, int64_t until, struct error *err)
{
    const struct row_recipe *rows = replica->settings->rows;
    const struct row_channel *target = &rows->targets[0];
    struct step_count steps = {rows->step, row_channel_delay(target, rows->step), INT64_MAX, 0};
    for (size_t i = 0; i <= target->from.count; i++) {
        const char *name = i == 0 ? target->name : target->from.items[i - 1];
        if (replica->source.scan(replica->source.context, name, time_add(after, -steps.delay),
                                 time_add(until, -steps.delay), count_step, &steps, err))
            return -1;
    }
    replica->labels += steps.count;
    return 0;
}

/* Takes over `report`. */
static void record(const struct replica *replica, json_t *report, const char *cause, int64_t now)
{
    char time[TIME_TEXT_SIZE];
    json_t *entry = json_pack("{s:s, s:s, s:I}", "time", time_format(now, time), "cause", cause,
                              "version", (json_int_t)replica->version);
    json_object_update(entry, report);
    json_array_append_new(replica->history, entry);
    json_decref(report);
}

static int follow_anew(struct replica *replica, struct follower_models models, struct error *err)
{
    struct follower *next =
        follower_start(models, replica->follower, &replica->source, replica->known, err);
    if (!next)
        return -1;
    follower_free(replica->follower);
    replica->follower = next;
    return 0;
}

static int roll_back(struct replica *replica, const struct verdict *verdict, int64_t now,
                     struct error *err)
{
    if (follow_anew(replica, (struct follower_models){replica->predecessor, NULL}, err))
        return -1;
    json_t *report = json_pack("{s:I}", "replaced", (json_int_t)replica->version);
    learned_free(replica->serving);
    replica->serving = replica->predecessor;
    replica->version = replica->predecessor_version;
    replica->predecessor = NULL;
    verdict_report(verdict, report);
    record(replica, report, "rollback", now);
    return 0;
}

static int promote(struct replica *replica, struct tanhd_model *model, struct error *err)
{
    const bool keeps_predecessor = replica->follower && follower_is_in_doubt(replica->follower);
    struct learned *learned = learned_open(model, err);
    const struct follower_models models = {learned, keeps_predecessor ? replica->predecessor
                                                                      : replica->serving};
    if (!learned || follow_anew(replica, models, err)) {
        learned_free(learned);
        return -1;
    }
    learned_free(keeps_predecessor ? replica->serving : replica->predecessor);
    if (!keeps_predecessor) {
        replica->predecessor = replica->serving;
        replica->predecessor_version = replica->version;
    }
    replica->serving = learned;
    replica->version = ++replica->newest_version;
    return 0;
}

static int train(struct replica *replica, const struct schedule_plan *plan,
                 const struct window *window, int64_t now, struct error *err)
{
    const struct round_task task = {
        .recipe = &replica->settings->recipe,
        .rows = replica->settings->rows,
        .window = window,
        .incumbent = replica->serving,
        .trainer = replica->trainer,
    };
    json_t *report = json_pack("{s:I}", "rows", (json_int_t)window->count);
    struct tanhd_model *model;
    if (round_run(&task, &model, report, err) || (model && promote(replica, model, err))) {
        json_decref(report);
        return -1;
    }
    if (model && replica->importance)
        importance_take_donors(replica->importance, window);
    replica->rounds++;
    record(replica, report, schedule_cause_name(plan->cause), now);
    if (replica->serving)
        schedule_trained(&replica->schedule, (int64_t)window->count, now);
    else
        schedule_failed(&replica->schedule, plan, now);
    return 0;
}

static int run_round_if_due(struct replica *replica, int64_t now, struct error *err)
{
    const struct model_settings *settings = replica->settings;
    const struct schedule_rules rules = settings_schedule_rules(settings);
    const struct schedule_data data = {
        .labels = replica->labels,
        .label_revision = replica->labels,
        .revision = replica->labels,
        .drifting = replica->serving &&
                    outlook_is_drifting(follower_outlook(replica->follower), replica->serving),
    };
    const struct schedule_plan plan = schedule_plan(&replica->schedule, &rules, &data, now);
    if (plan.at > now)
        return 0;
    schedule_started(&replica->schedule, &data);
    struct window window;
    if (window_build(&window, settings->rows, &settings->window, &replica->source, replica->known,
                     err))
        return -1;
    int result = 0;
    if ((int64_t)window.count >= plan.least_rows)
        result = train(replica, &plan, &window, now, err);
    else
        schedule_looked(&replica->schedule, &plan, (int64_t)window.count, now);
    window_free(&window);
    return result;
}

static int follow(struct replica *replica, int64_t now, struct error *err)
{
    const size_t first = json_array_size(replica->events);
    if (follower_follow(replica->follower, &replica->source, replica->known, FOLLOWER_NO_CHANGE,
                        replica->events, err))
        return -1;
    for (size_t i = first; i < json_array_size(replica->events); i++)
        json_object_set_new(json_array_get(replica->events, i), "version",
                            json_integer(replica->version));
    struct verdict verdict;
    return follower_calls_for_rollback(replica->follower, &verdict)
               ? roll_back(replica, &verdict, now, err)
               : 0;
}

int replica_follow(struct replica *replica, int64_t now, int64_t known, struct error *err)
{
    if (!replica->has_started) {
        replica->has_started = true;
        replica->known = replica->schedule.not_before = INT64_MIN;
    }
    const int64_t labels = replica->labels, before = replica->known;
    replica->known = time_add(known, -time_phase(known, replica->settings->rows->step));
    if (replica->known > before && count_labels(replica, before, replica->known, err))
        return -1;
    return replica->labels > labels && replica->follower ? follow(replica, now, err) : 0;
}

int replica_advance(struct replica *replica, int64_t now, int64_t known, struct error *err)
{
    return replica_follow(replica, now, known, err) ? -1 : run_round_if_due(replica, now, err);
}

void replica_free(struct replica *replica)
{
    follower_free(replica->follower);
    learned_free(replica->serving);
    learned_free(replica->predecessor);
}
