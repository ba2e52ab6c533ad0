/* The operations `rollback`, `pause` and `resume`. */
#include <stdlib.h>

#include "loop/log.h"
#include "ops/operations.h"

static void end_rollback(struct deployment_txn *txn, const struct error *failure)
{
    if (failure)
        request_fail(txn->context, failure);
    else
        request_reply(txn->context, json_pack("{s:s, s:I, s:b}", "model", txn->name, "version",
                                              (json_int_t)txn->deployment.serving, "pinned", true));
}

static int start_rollback(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    const json_t *version = json_object_get(request->fields, "version");
    if (version && json_integer_value(version) < 1)
        return error_set(err, ERROR_BAD_REQUEST, "versions count from 1");
    const struct model *model = request_trained_model(request, err);
    if (!model)
        return -1;
    struct deployment_txn *txn = deployment_txn_create(services->deployer, model->settings->name,
                                                       DEPLOY_ROLLBACK, "rollback", err);
    if (!txn)
        return -1;
    verdict_set(&txn->report.verdict, VERDICT_ROLLED_BACK,
                "asked for, and pinned until \"resume\"");
    txn->version = json_integer_value(version);
    txn->done = end_rollback;
    txn->context = request;
    deployment_txn_submit(txn);
    return 0;
}

const struct operation rollback_operation = {
    .name = "rollback",
    .fields =
        (const struct field[]){{"model", FIELD_TEXT, true}, {"version", FIELD_INTEGER, false}, {0}},
    .privileged = true,
    .start = start_rollback,
};

/* A pause or a resume, which is one transaction for each model. */
struct switching {
    bool pauses;
    size_t pending;
    struct error failure;
};

static void reply_when_done(struct request *request)
{
    const struct switching *switching = request->data;
    if (switching->pending > 0)
        return;
    json_writer_close(&request->reply, "]");
    json_writer_flag(&request->reply, "paused", switching->pauses);
    if (switching->failure.code != ERROR_NONE)
        request_fail(request, &switching->failure);
    else
        request_succeed(request);
}

static void end_switch(struct deployment_txn *txn, const struct error *failure)
{
    struct request *request = txn->context;
    struct switching *switching = request->data;
    if (failure)
        switching->failure = *failure;
    else
        log_info("model %s: %s", txn->name, switching->pauses ? "paused" : "resumed");
    json_writer_text(&request->reply, NULL, txn->name);
    switching->pending--;
    reply_when_done(request);
}

static int start_switch(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    const struct model *only = NULL;
    if (request_text(request, "model") && !(only = request_model(request, err)))
        return -1;
    struct switching *switching = request_allocate(request, sizeof *switching, free, err);
    if (!switching)
        return -1;
    switching->pauses = request->operation == &pause_operation;
    json_writer_open(&request->reply, "models", '[');
    for (size_t i = 0; i < services->registry->count; i++) {
        const struct model *model = services->registry->models[i];
        if (only && model != only)
            continue;
        struct deployment_txn *txn = deployment_txn_create(
            services->deployer, model->settings->name,
            switching->pauses ? DEPLOY_PAUSE : DEPLOY_RESUME, NULL, &switching->failure);
        if (!txn)
            break;
        txn->done = end_switch;
        txn->context = request;
        switching->pending++;
        deployment_txn_submit(txn);
    }
    reply_when_done(request);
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
