/* The `adopt` operation: a model that was made elsewhere is judged off the loop, and then committed
 * as a round's would be. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/base64.h"
#include "loop/clock.h"
#include "loop/log.h"
#include "ops/operations.h"
#include "protocol/message.h"
#include "publish/messages.h"
#include "store/mark_table.h"

struct adoption {
    uv_work_t job;
    struct stored_model stored;
    struct model_bundle *candidate;
    struct feature_spec *configured;
    struct model_version *incumbent; /* NULL if there is none to compare it with. */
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
    model_version_release(adoption->incumbent);
    free(adoption);
}

static int load(struct request *request, struct adoption *adoption, struct error *err)
{
    adoption->stored.file =
        base64_from_json(json_object_get(request->fields, "data"), &adoption->stored.size);
    if (!adoption->stored.file)
        return error_no_memory(err);
    adoption->candidate = model_bundle_load(adoption->stored.file, adoption->stored.size, err);
    if (!adoption->candidate ||
        feature_spec_compare_labels(adoption->candidate->spec, adoption->configured, err))
        return error_prefix(err, "the model cannot be adopted");
    return 0;
}

static void judge(uv_work_t *job)
{
    struct request *request = job->data;
    struct adoption *adoption = request->data;
    const struct services *services = request->context;
    struct error other_labels;
    if (load(request, adoption, &adoption->failure) || !adoption->incumbent ||
        feature_spec_compare_labels(adoption->candidate->spec, adoption->incumbent->spec,
                                    &other_labels))
        return;
    struct store_reader *reader = store_reader_open(services->samples->folder, &adoption->failure);
    if (!reader)
        return;
    const struct sample_source source = store_marked_source(reader, request_text(request, "model"));
    gate_judge_adopted(&adoption->verdict, adoption->candidate, adoption->incumbent->bundle,
                       &source, adoption->now, &adoption->failure);
    store_reader_close(reader);
}

static void end(struct deployment_txn *txn, const struct error *failure)
{
    struct request *request = txn->context;
    if (failure) {
        request_fail(request, failure);
        return;
    }
    log_info("model %s: %s, and version %" PRId64 " serves: %s", txn->name,
             txn->serving ? "adopted a model" : "refused to adopt a model", txn->deployment.serving,
             txn->report.verdict.reason);
    message_add_round(&request->reply, txn->name, &txn->report);
    request_succeed(request);
}

static int commit(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    struct adoption *adoption = request->data;
    const struct model *model = request_model(request, err);
    if (!model)
        return -1;
    struct deployment_txn *txn = deployment_txn_create(services->deployer, model->settings->name,
                                                       DEPLOY_ADOPT, "adopt", err);
    if (!txn)
        return -1;
    txn->report.verdict = adoption->verdict;
    txn->report.rows = adoption->candidate->stats->rows;
    txn->stored = adoption->stored;
    adoption->stored = (struct stored_model){0};
    const struct schedule_data data = rounds_survey(services->rounds, model);

    txn->stored.round = version_record_format(&txn->report, model->settings->training_keys, &data);
    txn->done = end;
    txn->context = request;
    deployment_txn_submit(txn);
    return 0;
}

static void after_judging(uv_work_t *job, int status)
{
    (void)status;
    struct request *request = job->data;
    struct adoption *adoption = request->data;
    if (adoption->failure.code != ERROR_NONE || commit(request, &adoption->failure))
        request_fail(request, &adoption->failure);
}

static int start(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    const struct model *model = request_model(request, err);
    struct adoption *adoption =
        model ? request_allocate(request, sizeof *adoption, free_adoption, err) : NULL;
    if (!adoption)
        return -1;
    /* A reload may free the settings while the model is being judged. */
    adoption->configured = feature_spec_copy(model->settings->spec, err);
    if (!adoption->configured)
        return -1;
    const bool forced = request_flag(request, "force");
    const char *reason = "no version of the same target serves";
    if (forced)
        reason = "forced";
    else if (model_is_monitor(model))
        reason = "a monitor has no labels to be judged by";
    else
        adoption->incumbent = model_version_retain(model->serving);
    verdict_set(&adoption->verdict, VERDICT_PROMOTED, reason);
    adoption->now = clock_rows_until();
    adoption->job.data = request;
    uv_queue_work(services->samples->loop, &adoption->job, judge, after_judging);
    return 0;
}

const struct operation adopt_operation = {
    .name = "adopt",
    .fields = (const struct field[]){{"model", FIELD_TEXT, true},
                                     {"data", FIELD_TEXT, true},
                                     {"force", FIELD_FLAG, false},
                                     {0}},
    .privileged = true,
    .carries_model = true,
    .start = start,
};
