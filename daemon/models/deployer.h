/* Changes which version of a model serves, or whether it trains. Each change is one job of the
 * writer, with its entry in the history, and reaches the registry only once it is on the disk. */
#ifndef MODELS_DEPLOYER_H
#define MODELS_DEPLOYER_H

#include "models/evaluators.h"
#include "models/registry.h"
#include "samples/samples.h"

struct deployer {
    struct registry *registry;
    struct evaluators *evaluators;
    struct samples *samples; /* For its writer. */
};

struct deployment_txn {
    struct store_job job;
    const struct deployer *deployer;
    char name[NAME_SIZE];
    enum deployment_action action;
    bool is_monitor;
    int64_t since; /* As the monitor's status has it. */
    struct fleet *fleet;
    int64_t now;

    /* Set by the caller, as the action needs. The transaction owns them. */
    struct round_report report; /* It gets `version` and `replaced`. A pin makes it a refusal. */
    struct stored_model stored; /* The model that the report promotes. */
    /* DEPLOY_ROLLBACK goes to this version, or to the one before if it is 0. DEPLOY_AUTO_ROLLBACK
     * goes to the predecessor, if this version still serves. */
    int64_t version;
    /* Optional. It comes after the registry's listeners, and the transaction is freed after it. */
    void (*done)(struct deployment_txn *txn, const struct error *failure);
    void *context;

    /* For `done` to read. */
    struct deployment deployment;
    struct model_version *serving; /* NULL unless another version now serves. */
    struct error refusal;          /* The failure, if it was the request's and not the store's. */

    struct eval_result result;
};

/* Returns a transaction that the caller must submit, or NULL. `cause` dates its report now, and is
 * NULL for an action that has none. */
struct deployment_txn *deployment_txn_create(const struct deployer *deployer, const char *name,
                                             enum deployment_action action, const char *cause,
                                             struct error *err);
void deployment_txn_submit(struct deployment_txn *txn);

#endif
