#include "models/deployer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "features/delays.h"
#include "loop/clock.h"
#include "loop/heap.h"
#include "loop/log.h"
#include "protocol/reports.h"

static bool has_report(const struct deployment_txn *txn)
{
    return txn->report.cause[0] != '\0';
}

/* Takes over a version, which may be NULL, and returns it unless it could never serve. */
static struct model_version *keep_if_fit(const struct deployment_txn *txn,
                                         struct model_version *version, struct error *err)
{
    char since[TIME_TEXT_SIZE];
    if (!version)
        return NULL;
    if (version->spec->is_monitor != txn->is_monitor)
        error_set(err, ERROR_BAD_REQUEST, "that version is from when \"%s\" was %s monitor",
                  txn->name, txn->is_monitor ? "no" : "a");
    else if (txn->is_monitor && !monitor_has_learned_since(version->bundle->monitor, txn->since))
        error_set(err, ERROR_BAD_REQUEST,
                  "that version does not belong to the baseline that began at %s",
                  time_format(txn->since, since));
    else
        return version;
    model_version_release(version);
    return NULL;
}

/* The model is loaded from the very bytes that are stored, as it will be after a restart. */
static int promote(struct deployment_txn *txn, struct store *store, struct error *err)
{
    if (txn->report.verdict.outcome != VERDICT_PROMOTED ||
        !deployment_admits(&txn->deployment, &txn->report.verdict))
        return 0;
    struct error refusal;
    txn->serving = keep_if_fit(txn, model_version_create(&txn->stored, &refusal), &refusal);
    if (!txn->serving) {
        txn->refusal = refusal;
        return 0;
    }
    if (store_save_model(store, txn->name, &txn->serving->stored, err))
        return error_prefix(err, "save model %s", txn->name);
    model_version_compact(txn->serving);
    deployment_promote(&txn->deployment, model_version_number(txn->serving),
                       txn->result.is_in_doubt);
    return 0;
}

static struct model_version *find_earlier(const struct deployment_txn *txn,
                                          struct store_reader *reader, struct error *err)
{
    const struct deployment *deployment = &txn->deployment;
    if (txn->action == DEPLOY_AUTO_ROLLBACK &&
        (deployment->serving != txn->version || !deployment->predecessor)) {
        error_set(err, ERROR_BUSY, "another version serves by now");
        return NULL;
    }
    int64_t earlier =
        txn->action == DEPLOY_ROLLBACK && txn->version ? txn->version : deployment->predecessor;
    if (earlier == 0)
        earlier = store_find_earlier(reader, txn->name, deployment->serving, err);
    if (earlier == 0)
        error_set(err, ERROR_BAD_REQUEST,
                  "model \"%s\" has no version before %" PRId64 " to go back to", txn->name,
                  deployment->serving);
    return earlier > 0 ? model_version_read(reader, txn->name, earlier, err) : NULL;
}

static int roll_back(struct deployment_txn *txn, struct store *store, struct error *err)
{
    struct error refusal;
    txn->serving = keep_if_fit(txn, find_earlier(txn, store_reader(store), &refusal), &refusal);
    if (!txn->serving) {
        txn->refusal = refusal;
        return 0;
    }
    txn->report.replaced = txn->deployment.serving;
    deployment_roll_back(&txn->deployment, model_version_number(txn->serving),
                         txn->action == DEPLOY_ROLLBACK);
    return txn->deployment.serving < txn->report.replaced
               ? store_mark_undone(store, txn->name, txn->report.replaced, err)
               : 0;
}

static int act(struct deployment_txn *txn, struct store *store, struct error *err)
{
    switch (txn->action) {
    case DEPLOY_ROUND:
    case DEPLOY_ADOPT:
        return promote(txn, store, err);
    case DEPLOY_ROLLBACK:
    case DEPLOY_AUTO_ROLLBACK:
        return roll_back(txn, store, err);
    case DEPLOY_PAUSE:
        txn->deployment.paused = true;
        break;
    case DEPLOY_RESUME:
        txn->deployment.paused = txn->deployment.pinned = false;
        break;
    }
    return 0;
}

static int add_to_history(struct deployment_txn *txn, struct store *store, struct error *err)
{
    txn->report.version = txn->deployment.serving;
    json_t *entry = round_report_to_json(&txn->report);
    char *text = json_dumps(entry, JSON_COMPACT);
    const int result = text ? store_add_history(store, txn->name, text, err) : error_no_memory(err);
    json_decref(entry);
    free(text);
    return result;
}

/* A refusal is no failure of the job, which would undo the writes that share its transaction. */
static int run(struct store_job *job, struct store *store, struct error *err)
{
    struct deployment_txn *txn = (struct deployment_txn *)job;
    struct evaluators *evaluators = txn->deployer->evaluators;
    if (store_read_deployment(store_reader(store), txn->name, &txn->deployment, err))
        return -1;
    evaluators_set_fleet(evaluators, store, txn->name, txn->fleet);
    evaluators_update(evaluators, store, txn->name, txn->now, EVAL_NO_CHANGES, &txn->result);
    if (act(txn, store, err))
        return -1;
    if (txn->refusal.code != ERROR_NONE)
        return 0;
    if (store_save_deployment(store, txn->name, &txn->deployment, err) ||
        (has_report(txn) && add_to_history(txn, store, err)))
        return -1;
    if (!txn->serving)
        return 0;
    if (evaluators_deploy(evaluators, store, txn->name, &txn->deployment, txn->serving, txn->now,
                          err))
        return -1;
    evaluators_update(evaluators, store, txn->name, txn->now, EVAL_NO_CHANGES, &txn->result);
    return 0;
}

/* Before the registry hears of the version. */
static void log_new_delays(const struct deployment_txn *txn)
{
    const struct model *model = registry_find(txn->deployer->registry, txn->name, NULL);
    char before[DELAYS_TEXT_SIZE] = "", after[DELAYS_TEXT_SIZE];
    if (model && model->serving)
        delays_describe(model->serving->spec, before);
    if (strcmp(before, delays_describe(txn->serving->spec, after)) != 0)
        log_info("model %s: in version %" PRId64 ", %s", txn->name,
                 model_version_number(txn->serving), *after ? after : "no delay is used");
}

static void end(struct store_job *job, const struct error *failure)
{
    struct deployment_txn *txn = (struct deployment_txn *)job;
    struct registry *registry = txn->deployer->registry;
    if (!failure && txn->refusal.code != ERROR_NONE)
        failure = &txn->refusal;
    if (!failure && txn->report.replaced != REPORT_NONE)
        log_warning("model %s: rolled back to version %" PRId64 ": %s", txn->name,
                    txn->deployment.serving, txn->report.verdict.reason);
    if (!failure && txn->serving)
        log_new_delays(txn);
    if (!failure) {
        registry_deploy(registry, txn->name, txn->action, &txn->deployment, txn->serving,
                        has_report(txn) ? &txn->report : NULL);
        registry_evaluate(registry, txn->name, &txn->result);
    }
    if (txn->done)
        txn->done(txn, failure);
    if (txn->serving)
        heap_note_freed(4 * txn->serving->stored.size);
    stored_model_free(&txn->stored);
    round_report_free(&txn->report);
    model_version_release(txn->serving);
    fleet_release(txn->fleet);
    eval_result_free(&txn->result);
    free(txn);
}

struct deployment_txn *deployment_txn_create(const struct deployer *deployer, const char *name,
                                             enum deployment_action action, const char *cause,
                                             struct error *err)
{
    if (deployer->samples->stopping) {
        error_stopping(err);
        return NULL;
    }
    const struct model *model = registry_find(deployer->registry, name, NULL);
    struct deployment_txn *txn = malloc(sizeof *txn);
    if (!txn) {
        error_no_memory(err);
        return NULL;
    }
    *txn = (struct deployment_txn){{.run = run, .done = end},
                                   deployer,
                                   .action = action,
                                   .is_monitor = model && model_is_monitor(model),
                                   .since = model ? model->monitor.since : INT64_MIN,
                                   .fleet = model ? fleet_retain(model->fleet) : NULL,
                                   .now = clock_rows_until()};
    txn->report = ROUND_REPORT_EMPTY;
    snprintf(txn->name, sizeof txn->name, "%s", name);
    if (cause)
        round_report_set_cause(&txn->report, clock_wall_ms(), cause);
    return txn;
}

void deployment_txn_submit(struct deployment_txn *txn)
{
    txn->job.need.bytes = (int64_t)txn->stored.size;
    writer_submit(txn->deployer->samples->writer, &txn->job);
}
