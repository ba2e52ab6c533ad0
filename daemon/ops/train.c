/* The `train` operation: a round now, whose report is the reply. */
#include <stdlib.h>

#include "ops/operations.h"
#include "publish/messages.h"

static void reply(struct round_waiter *waiter, const char *model, const struct round_report *report,
                  const struct error *failure)
{
    struct request *request = waiter->context;
    request->yields = true;
    if (failure) {
        request_fail(request, failure);
        return;
    }
    message_add_round(&request->reply, model, report);
    request_succeed(request);
}

/* After the samples that had come before the request. Their failure is no reason not to train. */
static void ask_for_round(void *context, const struct error *failure)
{
    (void)failure;
    struct request *request = context;
    const struct services *services = request->context;
    struct error err;
    const struct model *model = request_model(request, &err);
    struct round_waiter *waiter =
        model ? request_allocate(request, sizeof *waiter, free, &err) : NULL;
    if (!waiter) {
        request_fail(request, &err);
        return;
    }
    *waiter = (struct round_waiter){request_flag(request, "force"), reply, .context = request};
    rounds_ask(services->rounds, model, waiter);
}

static int start(struct request *request, struct error *err)
{
    (void)err;
    const struct services *services = request->context;
    struct intake *intake = &services->samples->intake;
    if (intake->pending.count > 0 || intake->committing > 0)
        intake_flush_then(intake, ask_for_round, request);
    else
        ask_for_round(request, NULL);
    return 0;
}

const struct operation train_operation = {
    .name = "train",
    .fields =
        (const struct field[]){{"model", FIELD_TEXT, true}, {"force", FIELD_FLAG, false}, {0}},
    .privileged = true,
    .start = start,
};
