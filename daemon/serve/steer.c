/* The operations `rollback`, `pause` and `resume`. */
#include <stdlib.h>

#include "loop/log.h"
#include "serve/call.h"
#include "serve/change.h"
#include "serve/model.h"

static void end_rollback(struct change *change, const struct error *failure)
{
    if (failure)
        call_fail(change->context, failure);
    else
        call_reply(change->context,
                   json_pack("{s:s, s:I, s:b}", "model", change->name, "version",
                             (json_int_t)change->standing.serving, "pinned", true));
}

static int start_rollback(struct call *call, struct error *err)
{
    const json_t *version = json_object_get(call->request, "version");
    if (version && json_integer_value(version) < 1)
        return error_set(err, ERROR_BAD_REQUEST, "versions count from 1");
    const struct model *model = model_find_trained(call->daemon, call_text(call, "model"), err);
    struct change *change =
        model ? change_create(call->daemon, model->settings->name, CHANGE_ROLLBACK, err) : NULL;
    if (!change)
        return -1;
    const struct verdict verdict = {.outcome = VERDICT_ROLLED_BACK,
                                    .reason = "asked for, and pinned until \"resume\""};
    change->version = json_integer_value(version);
    change->entry = change_entry("rollback", &verdict);
    change->done = end_rollback;
    change->context = call;
    change_submit(change);
    return 0;
}

const struct operation rollback_operation = {
    .name = "rollback",
    .fields =
        (const struct field[]){{"model", FIELD_TEXT, true}, {"version", FIELD_INTEGER, false}, {0}},
    .privileged = true,
    .start = start_rollback,
};

/* A pause or a resume, which is one change for each model. */
struct switching {
    bool pauses;
    size_t pending;
    json_t *models;
    struct error failure;
};

static void free_switching(void *data)
{
    struct switching *switching = data;
    json_decref(switching->models);
    free(switching);
}

static void reply_when_done(struct call *call)
{
    struct switching *switching = call->data;
    if (switching->pending > 0)
        return;
    if (switching->failure.code != ERROR_NONE)
        call_fail(call, &switching->failure);
    else
        call_reply(call, json_pack("{s:O, s:b}", "models", switching->models, "paused",
                                   switching->pauses));
}

static void end_switch(struct change *change, const struct error *failure)
{
    struct call *call = change->context;
    struct switching *switching = call->data;
    if (failure)
        switching->failure = *failure;
    else
        log_info("model %s: %s", change->name, switching->pauses ? "paused" : "resumed");
    json_array_append_new(switching->models, json_string(change->name));
    switching->pending--;
    reply_when_done(call);
}

static int start_switch(struct call *call, struct error *err)
{
    struct daemon *daemon = call->daemon;
    const char *name = call_text(call, "model");
    const struct model *only = name ? model_find(daemon, name, err) : NULL;
    if (name && !only)
        return -1;
    struct switching *switching = call->data = calloc(1, sizeof *switching);
    if (!switching)
        return error_no_memory(err);
    call->release = free_switching;
    switching->pauses = call->operation == &pause_operation;
    switching->models = json_array();
    for (size_t i = 0; i < daemon->settings->model_count; i++) {
        if (only && daemon->models[i] != only)
            continue;
        struct change *change =
            change_create(daemon, daemon->settings->models[i].name,
                          switching->pauses ? CHANGE_PAUSE : CHANGE_RESUME, &switching->failure);
        if (!change)
            break;
        change->done = end_switch;
        change->context = call;
        switching->pending++;
        change_submit(change);
    }
    reply_when_done(call);
    return 0;
}

static const struct field optional_model[] = {{"model", FIELD_TEXT, false}, {0}};

const struct operation pause_operation = {
    .name = "pause",
    .fields = optional_model,
    .privileged = true,
    .start = start_switch,
};

const struct operation resume_operation = {
    .name = "resume",
    .fields = optional_model,
    .privileged = true,
    .start = start_switch,
};
