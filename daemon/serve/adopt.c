/* The `adopt` operation: a model that was made elsewhere is judged off the loop, and then committed
 * as a round's would be. */
#include <inttypes.h>
#include <stdlib.h>

#include "loop/clock.h"
#include "loop/log.h"
#include "protocol/message.h"
#include "serve/call.h"
#include "serve/change.h"
#include "serve/rounds.h"

struct adoption {
    uv_work_t job;
    struct stored_model stored;
    struct model_bundle *candidate;
    struct feature_spec *configured;
    struct served *incumbent; /* NULL if there is none to compare it with. */
    int64_t now;
    struct verdict verdict;
    struct error failure;
};

static void free_adoption(void *data)
{
    struct adoption *adoption = data;
    stored_model_free(&adoption->stored);
    model_bundle_free(adoption->candidate);
    feature_spec_free(adoption->configured);
    served_release(adoption->incumbent);
    free(adoption);
}

static int load(struct call *call, struct adoption *adoption, struct error *err)
{
    adoption->stored.file =
        message_bytes(json_object_get(call->request, "data"), &adoption->stored.size);
    if (!adoption->stored.file)
        return error_no_memory(err);
    adoption->candidate = model_bundle_load(adoption->stored.file, adoption->stored.size, err);
    if (!adoption->candidate ||
        feature_spec_compare_labels(adoption->candidate->rows, adoption->configured, err))
        return error_prefix(err, "the model cannot be adopted");
    return 0;
}

static void judge(uv_work_t *job)
{
    struct call *call = job->data;
    struct adoption *adoption = call->data;
    struct error other_labels;
    if (load(call, adoption, &adoption->failure) || !adoption->incumbent ||
        feature_spec_compare_labels(adoption->candidate->rows, adoption->incumbent->rows,
                                    &other_labels))
        return;
    struct store_reader *reader = store_reader_open(call->daemon->state, &adoption->failure);
    if (!reader)
        return;
    const struct sample_source source = store_reader_source(reader);
    gate_judge_stranger(&adoption->verdict, adoption->candidate, adoption->incumbent->bundle,
                        &source, adoption->now, &adoption->failure);
    store_reader_close(reader);
}

static void end(struct change *change, const struct error *failure)
{
    if (failure) {
        call_fail(change->context, failure);
        return;
    }
    struct error removed;
    struct model *model = model_find(change->daemon, change->name, &removed);
    if (model && change->served) {
        rounds_abandon(change->daemon, model, "abandoned for an adopted model");
        model_resume(model);
    }
    log_info("model %s: %s, and version %" PRId64 " serves: %s", change->name,
             change->served ? "adopted a model" : "refused to adopt a model",
             change->standing.serving, json_string_value(json_object_get(change->entry, "reason")));
    call_reply(change->context, change_reply(change->name, change->entry));
}

static int commit(struct call *call, struct error *err)
{
    struct daemon *daemon = call->daemon;
    struct adoption *adoption = call->data;
    if (daemon->stopping)
        return error_set(err, ERROR_BUSY, "tanhd is stopping");
    const struct model *model = model_find(daemon, call_text(call, "model"), err);
    const bool promoted = adoption->verdict.outcome == VERDICT_PROMOTED;
    struct change *change = model ? change_create(daemon, model->settings->name,
                                                  promoted ? CHANGE_PROMOTE : CHANGE_NOTE, err)
                                  : NULL;
    if (!change)
        return -1;
    change->entry = change_entry("adopt", &adoption->verdict);
    json_object_set_new(change->entry, "rows", json_integer(adoption->candidate->stats->rows));
    const struct schedule_data data = model_survey(model, &daemon->catalog);
    change->stored = adoption->stored;
    change->stored.round =
        model_round_record(change->entry, model_training_keys(model->settings), &data);
    adoption->stored = (struct stored_model){0};
    change->done = end;
    change->context = call;
    change_submit(change);
    return 0;
}

static void after_judging(uv_work_t *job, int status)
{
    (void)status;
    struct call *call = job->data;
    struct adoption *adoption = call->data;
    if (adoption->failure.code != ERROR_NONE || commit(call, &adoption->failure))
        call_fail(call, &adoption->failure);
}

static int start(struct call *call, struct error *err)
{
    const struct model *model = model_find(call->daemon, call_text(call, "model"), err);
    if (!model)
        return -1;
    struct adoption *adoption = call->data = calloc(1, sizeof *adoption);
    if (!adoption)
        return error_no_memory(err);
    call->release = free_adoption;
    adoption->job.data = call;
    /* A reload may free the settings while the model is being judged. */
    adoption->configured = feature_spec_copy(model->settings->rows, err);
    if (!adoption->configured)
        return -1;
    const bool forced = json_is_true(json_object_get(call->request, "force"));
    if (model->served && !forced)
        adoption->incumbent = served_retain(model->served);
    verdict_set(&adoption->verdict, VERDICT_PROMOTED,
                forced ? "forced" : "no version of the same target serves");
    adoption->now = clock_rows_until();
    uv_queue_work(&call->daemon->loop, &adoption->job, judge, after_judging);
    return 0;
}

const struct operation adopt_operation = {
    .name = "adopt",
    .fields = (const struct field[]){{"model", FIELD_TEXT, true},
                                     {"data", FIELD_TEXT, true},
                                     {"force", FIELD_FLAG, false},
                                     {0}},
    .privileged = true,
    .start = start,
};
