#include "models/registry.h"

#include <stdlib.h>
#include <string.h>

#include "features/marked_rows.h"

void model_state_free(struct model_state *state)
{
    model_version_release(state->serving);
    free(state->snapshot);
    monitor_status_free(&state->monitor);
    *state = (struct model_state){0};
}

void eval_result_free(struct eval_result *result)
{
    free(result->snapshot);
    free(result->findings.items);
    *result = (struct eval_result){0};
}

void registry_listen(struct registry *registry, struct registry_listener *listener)
{
    SLIST_INSERT_HEAD(&registry->listeners, listener, link);
}

static void announce(const struct registry *registry, const struct model_event *event)
{
    for (const struct registry_listener *each = SLIST_FIRST(&registry->listeners); each;
         each = SLIST_NEXT(each, link))
        each->on_event(each->context, event);
}

static struct model *find(const struct registry *registry, const char *name)
{
    for (size_t i = 0; i < registry->count; i++)
        if (name_equal(registry->models[i]->settings->name, name))
            return registry->models[i];
    return NULL;
}

const struct model *registry_find(const struct registry *registry, const char *name,
                                  struct error *err)
{
    const struct model *model = find(registry, name);
    if (!model && err)
        settings_model(registry->settings, name, err);
    return model;
}

/* Takes over the reference, which may be NULL. */
static void serve(struct model *model, struct model_version *version)
{
    if (model_version_number(version) != model_version_number(model->serving)) {
        free(model->snapshot);
        model->snapshot = NULL;
    }
    if (model->serving)
        workspace_free(&model->serving->workspace);
    model_version_release(model->serving);
    model->serving = version;
}

static void compare_with_settings(struct model *model, const struct settings *settings)
{
    const struct model_version *serving = model->serving;
    model->outdated = false;
    if (!serving)
        return;
    const bool suits = model_is_monitor(model)
                           ? settings_monitor_suits(settings, model->settings, serving->spec)
                           : feature_spec_same_keys(serving->spec, model->settings->spec);
    model->outdated = !suits || !serving->record.keys ||
                      strcmp(serving->record.keys, model->settings->training_keys) != 0;
}

/* Brings up to date what follows from the version and the rest of the model's state. */
static void diagnose(struct model *model)
{
    model->monitor.is_learning =
        model_is_monitor(model) &&
        !(model->serving &&
          monitor_has_learned_since(model->serving->bundle->monitor, model->monitor.since));
    if (model->serving && !model_is_monitor(model))
        diagnosis_update(&model->diagnosis, model->snapshot, model->serving->bundle);
    /* A classifier has no correction, so one that is never retrained can do without labels. */
    if (model->settings->retrain_every == SCHEDULE_NEVER &&
        output_type(model->settings->spec)->is_categorical)
        model->diagnosis.has[TROUBLE_STOPPED_LABELS] = false;
}

static void free_slot(struct model *model)
{
    serve(model, NULL);
    fleet_release(model->fleet);
    monitor_status_free(&model->monitor);
    *model = (struct model){0};
}

void registry_free(struct registry *registry)
{
    while (registry->count > 0)
        free_slot(registry->models[--registry->count]);
}

static struct model *add(struct registry *registry, const struct model_settings *settings,
                         struct model_state *state)
{
    size_t slot = 0;
    while (registry->slots[slot].settings)
        slot++;
    registry->slots[slot] = (struct model){slot,
                                           settings,
                                           state->deployment,
                                           state->serving,
                                           .snapshot = state->snapshot,
                                           .diagnosis.refusals = state->refusals,
                                           .monitor = state->monitor};
    if (state->serving && state->serving->spec->is_monitor != settings->spec->is_monitor)
        serve(&registry->slots[slot], NULL);
    *state = (struct model_state){0};
    diagnose(&registry->slots[slot]);
    return &registry->slots[slot];
}

void registry_configure(struct registry *registry, const struct settings *settings,
                        struct model_state *states)
{
    struct model *kept[MODEL_SLOTS] = {0};
    bool stays[MODEL_SLOTS] = {0};
    for (size_t i = 0; i < settings->model_count; i++) {
        kept[i] = find(registry, settings->models[i].name);
        if (kept[i] && model_is_monitor(kept[i]) != settings->models[i].spec->is_monitor)
            kept[i] = NULL;
        if (kept[i])
            stays[kept[i]->slot] = true;
    }
    registry->settings = settings;
    registry->configurations++;
    for (size_t i = registry->count; i-- > 0;) {
        struct model *model = registry->models[i];
        if (stays[model->slot])
            continue;
        registry->models[i] = registry->models[--registry->count];
        announce(registry, &(struct model_event){MODEL_REMOVED, .model = model});
        free_slot(model);
    }

    /* Listeners hear of the rest only when all is in place. */
    const struct model_settings *old[MODEL_SLOTS] = {0};
    for (size_t i = 0; i < settings->model_count; i++) {
        old[i] = kept[i] ? kept[i]->settings : NULL;
        registry->models[i] = kept[i] ? kept[i] : add(registry, &settings->models[i], &states[i]);
        registry->models[i]->settings = &settings->models[i];
        compare_with_settings(registry->models[i], settings);
        if (kept[i] && model_is_monitor(kept[i])) { /* The key `baseline` may have come or gone. */
            kept[i]->monitor.since = states[i].monitor.since;
            diagnose(kept[i]);
        }
    }
    registry->count = settings->model_count;
    for (size_t i = 0; i < settings->model_count; i++) {
        const struct model *model = registry->models[i];
        announce(registry, &(struct model_event){old[i] ? MODEL_RECONFIGURED : MODEL_ADDED, model,
                                                 .has_new_version = !old[i] && model->serving,
                                                 .old_settings = old[i]});
    }
}

void registry_deploy(struct registry *registry, const char *name, enum deployment_action action,
                     const struct deployment *deployment, struct model_version *version,
                     const struct round_report *report)
{
    struct model *model = find(registry, name);
    if (!model)
        return;
    model->deployment = *deployment;
    if (version && version->spec->is_monitor != model_is_monitor(model))
        return;
    if (version) {
        serve(model, model_version_retain(version));
        compare_with_settings(model, registry->settings);
    }
    if (report && (version || (action == DEPLOY_ROUND && !deployment->pinned)))
        diagnosis_add_verdict(&model->diagnosis, &report->verdict);
    diagnose(model);
    announce(registry,
             &(struct model_event){MODEL_DEPLOYED, model, .has_new_version = version != NULL,
                                   .action = action, .report = report});
}

void registry_evaluate(struct registry *registry, const char *name, struct eval_result *result)
{
    struct model *model = find(registry, name);
    if (!model || !model->serving || model_is_monitor(model))
        return;
    for (size_t i = 0; i < result->findings.count; i++)
        announce(registry, &(struct model_event){MODEL_FINDING, model,
                                                 .finding = &result->findings.items[i]});
    if (model_version_number(model->serving) != result->version)
        return;
    free(model->snapshot);
    model->snapshot = result->snapshot;
    result->snapshot = NULL;
    diagnose(model);
    announce(registry, &(struct model_event){MODEL_EVALUATED, model, .result = result});
}

void registry_score(struct registry *registry, const char *name, struct monitor_status *status,
                    const struct alarm_list *alarms, bool is_rebaselined)
{
    struct model *model = find(registry, name);
    if (!model || !model_is_monitor(model))
        return;
    if (status) {
        monitor_status_free(&model->monitor);
        model->monitor = *status;
        *status = (struct monitor_status){0};
        diagnose(model);
    }
    for (size_t i = 0; status && i < alarms->count; i++) {
        const struct stored_alarm *alarm = &alarms->items[i];
        const enum alarm_news news =
            alarm->alarm.to == ALARM_OPEN ? ALARM_NEWS_START : ALARM_NEWS_END;
        announce(registry,
                 &(struct model_event){MODEL_ALARM, model, .alarm_news = news, .alarm = alarm});
    }
    if (is_rebaselined)
        announce(registry, &(struct model_event){MODEL_REBASELINED, .model = model});
    announce(registry, &(struct model_event){MODEL_SCORED, .model = model});
}

void registry_acknowledge(struct registry *registry, const struct stored_alarm *alarm)
{
    struct model *model = find(registry, alarm->model);
    if (!model || !model_is_monitor(model))
        return;
    struct stored_alarm *open = model->monitor.alarm;
    if (open && open->number == alarm->number) {
        open->is_acknowledged = true;
        memcpy(open->note, alarm->note, sizeof open->note);
    }
    announce(registry,
             &(struct model_event){MODEL_ALARM, model, .alarm_news = ALARM_NEWS_ACKNOWLEDGED,
                                   .alarm = alarm});
}

void registry_set_fleet(struct registry *registry, const char *name, struct fleet *fleet)
{
    struct model *model = find(registry, name);
    if (!model || model_is_monitor(model) || fleet == model->fleet)
        return;
    struct fleet *old = model->fleet;
    model->fleet = fleet_retain(fleet);
    announce(registry, &(struct model_event){MODEL_RANKED, model, .old_fleet = old});
    fleet_release(old);
}

struct model_version *model_predictor(const struct model *model)
{
    return model->serving || !model->fleet ? model->serving : model->fleet->stand_in;
}

const struct eval_snapshot *model_predictor_snapshot(const struct model *model)
{
    return model->serving || !model->fleet ? model->snapshot : model->fleet->ranking.snapshot;
}

static double share_of(const struct model *model, const struct committee *committee, int64_t time,
                       size_t value)
{
    return model->serving ? eval_snapshot_share(model->snapshot, model->serving->bundle, committee,
                                                time, value)
                          : 1;
}

double model_borrowed_share(const struct model *model, int64_t time, double *shares)
{
    const struct model_version *version = model_predictor(model);
    const struct committee *committee = fleet_committee(model->fleet, version);
    double sum = 0;
    for (size_t v = 0; committee && v < version->spec->value_count; v++) {
        const double share = share_of(model, committee, time, v);
        sum += share;
        if (shares)
            shares[v] = share;
    }
    return committee ? sum / (double)version->spec->value_count : 0;
}

bool model_is_monitor(const struct model *model)
{
    return model->settings->spec->is_monitor;
}

const char *model_note_on_rows(const struct model *model)
{
    return model_is_monitor(model) && model->settings->spec->when
               ? "; a row counts only while the condition in \"when\" holds"
               : "";
}

bool model_is_trained(const struct model *model)
{
    return model->serving && !model->monitor.is_learning;
}

bool model_is_drifting(const struct model *model)
{
    return model->serving && eval_snapshot_is_drifting(model->snapshot, model->serving->bundle);
}

bool model_needs(const struct model *model, const char *channel)
{
    const struct feature_spec *spec = model->settings->spec;
    for (size_t i = 0; i < spec->need_count; i++)
        if (name_equal(spec->needs[i].name, channel))
            return true;
    return false;
}

bool model_is_concerned(const struct model *model, const char *channel, const char *name)
{
    const struct mark scope = {.model = name, .channel = channel};
    return mark_concerns(&scope, model->settings->name, model->settings->spec) ||
           (model->serving && mark_concerns(&scope, model->settings->name, model->serving->spec));
}
