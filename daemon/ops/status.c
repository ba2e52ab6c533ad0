/* The `status` operation: is it working, and if not, why? */
#include <stdlib.h>

#include "ops/operations.h"
#include "publish/problems.h"

#define MOST_MODELS_ON_LOOP 4 /* The reply for more is written off the loop. */

struct asking {
    struct status_job job;
    struct status *status;
};

static int write_reply(struct request *request, struct error *err)
{
    (void)err;
    const struct asking *asking = request->data;
    status_finish(asking->status);
    status_write(&request->reply, asking->status);
    problems_write(&request->reply, asking->status);
    status_free(asking->status);
    return 0;
}

static bool suits_the_loop(const struct status *status)
{
    for (size_t i = 0; i < status->model_count; i++)
        if (i == MOST_MODELS_ON_LOOP || status->models[i].is_predicting)
            return false;
    return true;
}

static void take_snapshot(struct status_job *job, struct status *status,
                          const struct error *failure)
{
    ((struct asking *)job)->status = status;
    if (failure) {
        request_fail(job->context, failure);
    } else if (!suits_the_loop(status)) {
        request_offload(job->context, write_reply);
    } else {
        write_reply(job->context, NULL);
        request_succeed(job->context);
    }
}

static int start(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    struct asking *asking = request_allocate(request, sizeof *asking, free, err);
    if (!asking)
        return -1;
    asking->job = (struct status_job){.model = request_text(request, "model"),
                                      .may_end_at_once = true,
                                      .done = take_snapshot,
                                      .context = request};
    return snapshot_builder_add(services->snapshots, &asking->job, err);
}

const struct operation status_operation = {
    .name = "status",
    .fields = (const struct field[]){{"model", FIELD_TEXT, false}, {0}},
    .start = start,
};
