#include "publish/fleet_exchange.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "loop/clock.h"
#include "loop/log.h"
#include "publish/fleet_topics.h"

/* The exchange's state for one section. */
struct exchange_session {
    struct fleet_exchange *exchange;
    struct mqtt *mqtt;
    LIST_ENTRY(exchange_session) link;
    char prefix[NAME_SIZE]; /* Empty if the section has no `fleet`. */
    char box[PEER_NAME_SIZE];
    struct fleet_topics *of[MODEL_SLOTS]; /* NULL for a model that is not in the fleet. */
};

static void on_timer(uv_timer_t *timer)
{
    struct fleet_exchange *exchange = timer->data;
    int64_t next = INT64_MAX;
    for (struct exchange_session *session = LIST_FIRST(&exchange->sessions); session;
         session = LIST_NEXT(session, link)) {
        const char *trouble = "fleet does nothing until a [model] has fleet = on";
        bool has_model = false;
        for (size_t slot = 0; slot < MODEL_SLOTS; slot++) {
            if (!session->of[slot])
                continue;
            next = time_earlier(next, fleet_topics_advance(session->of[slot]));
            if (!has_model || !*trouble)
                trouble = fleet_topics_trouble(session->of[slot]);
            has_model = true;
        }
        mqtt_warn_of_fleet(session->mqtt, trouble);
    }
    if (next != INT64_MAX)
        clock_set_timer(timer, on_timer, time_later(next - clock_monotonic(), 0));
}

static void wake(struct fleet_exchange *exchange)
{
    if (!LIST_EMPTY(&exchange->sessions))
        clock_set_timer(&exchange->timer, on_timer, 0);
}

/* The session that submitted it may be gone, and each of the others knows its own. */
static void end_change(const struct peer_change *change, const char *name,
                       const struct error *failure)
{
    struct fleet_exchange *exchange = change->context;
    const struct model *model = registry_find(exchange->fleets->registry, name, NULL);
    for (struct exchange_session *session = LIST_FIRST(&exchange->sessions); model && session;
         session = LIST_NEXT(session, link))
        if (session->of[model->slot])
            fleet_topics_note_change(session->of[model->slot], change, failure);
    wake(exchange);
}

static void close_topics(struct exchange_session *session, size_t slot, bool leaves)
{
    if (session->of[slot])
        fleet_topics_close(session->of[slot], leaves);
    session->of[slot] = NULL;
}

/* Gives each model with `fleet = on` its topics, under the box's present name. */
static void follow_settings(void *context, const struct settings *settings)
{
    struct exchange_session *session = context;
    struct fleet_exchange *exchange = session->exchange;
    const struct registry *registry = exchange->fleets->registry;
    char box[PEER_NAME_SIZE] = "";
    if (!*session->prefix)
        return;
    if (settings->name)
        snprintf(box, sizeof box, "%s", settings->name);
    else
        gethostname(box, sizeof box - 1);
    const bool is_renamed = strcmp(box, session->box) != 0;
    memcpy(session->box, box, sizeof box);
    for (size_t i = 0; i < registry->count; i++) {
        const struct model *model = registry->models[i];
        const bool is_on = model->settings->fleet == SETTINGS_FLEET_ON;
        if (!is_on || is_renamed)
            close_topics(session, model->slot, true);
        if (!is_on || session->of[model->slot])
            continue;
        struct error err;
        const struct fleet_topics_setup setup = {
            session->mqtt,   exchange->fleets, model,
            session->prefix, session->box,     {.done = end_change, .context = exchange}};
        session->of[model->slot] = fleet_topics_open(&setup, &err);
        if (!session->of[model->slot])
            log_error("model %s stays out of the fleet: %s", model->settings->name, err.message);
    }
    wake(exchange);
}

static void begin_connection(void *context)
{
    struct exchange_session *session = context;
    for (size_t slot = 0; slot < MODEL_SLOTS; slot++)
        if (session->of[slot])
            fleet_topics_connect(session->of[slot]);
}

static bool intercept(void *context, const struct settings *settings,
                      const struct mqtt_event *event)
{
    struct exchange_session *session = context;
    const bool is_ours = mqtt_is_below(session->prefix, event->topic);
    for (size_t slot = 0; slot < MODEL_SLOTS; slot++) {
        if (session->of[slot] && event->kind == MQTT_ACKNOWLEDGED)
            fleet_topics_acknowledge(session->of[slot], event);
        else if (session->of[slot] && is_ours)
            fleet_topics_receive(session->of[slot], event);
    }
    if (is_ours || event->kind == MQTT_ACKNOWLEDGED) {
        wake(session->exchange);
        return true;
    }
    /* Two sections may be the same broker. */
    for (size_t i = 0; i < settings->broker_count; i++)
        if (mqtt_is_below(settings->brokers[i].fleet, event->topic))
            return true;
    return false;
}

static void *open_session(void *context, struct mqtt *mqtt, const struct mqtt_settings *settings,
                          struct mqtt_options *options, struct error *err)
{
    (void)options;
    struct exchange_session *session = calloc_or_error(1, sizeof *session, err);
    if (!session)
        return NULL;
    session->exchange = context;
    session->mqtt = mqtt;
    if (settings->fleet) {
        snprintf(session->prefix, sizeof session->prefix, "%s", settings->fleet);
        LIST_INSERT_HEAD(&session->exchange->sessions, session, link);
    }
    return session;
}

/* A box that is switched off stays in the fleet, since its model is as good as ever. */
static void close_session(void *context)
{
    struct exchange_session *session = context;
    for (size_t slot = 0; slot < MODEL_SLOTS; slot++)
        close_topics(session, slot, false);
    if (*session->prefix)
        LIST_REMOVE(session, link);
    free(session);
}

static void on_model(void *context, const struct model_event *event)
{
    struct fleet_exchange *exchange = context;
    const size_t slot = event->model->slot;
    if (event->kind == MODEL_EVALUATED || event->kind == MODEL_FINDING)
        return;
    for (struct exchange_session *session = LIST_FIRST(&exchange->sessions); session;
         session = LIST_NEXT(session, link)) {
        if (event->kind == MODEL_REMOVED)
            close_topics(session, slot, true);
        if (session->of[slot]) {
            fleet_topics_note_model(session->of[slot], event);
            wake(exchange);
        }
    }
}

struct mqtt_handler fleet_exchange_start(struct fleet_exchange *exchange,
                                         struct fleet_scheduler *fleets)
{
    exchange->fleets = fleets;
    exchange->listener = (struct registry_listener){on_model, .context = exchange};
    registry_listen(fleets->registry, &exchange->listener);
    uv_timer_init(fleets->samples->loop, &exchange->timer);
    exchange->timer.data = exchange;
    return (struct mqtt_handler){open_session, close_session, follow_settings,
                                 intercept,    exchange,      begin_connection};
}
