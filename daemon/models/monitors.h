/* Scores the rows of all monitors, and stores their alarms. It works in the writer's jobs, so an
 * alarm is on the disk with the samples that raised it. All that it holds can be made again from
 * the store, and is whenever a transaction has failed. */
#ifndef MODELS_MONITORS_H
#define MODELS_MONITORS_H

#include "base/name_map.h"
#include "models/registry.h"
#include "store/record_batch.h"
#include "store/store.h"

/* Start from {0}. For the thread that has the store. */
struct monitors {
    struct name_map by_name;
    uint64_t rollbacks; /* The store's, when last seen. */
};

void monitors_clear(struct monitors *monitors);

/* Fills in `monitor` in the state of each of the settings' monitors, all but its row, and forgets
 * all other monitors. */
int monitors_load(struct monitors *monitors, struct store *store, const struct settings *settings,
                  struct model_state *states, struct error *err);

#define NO_SPAN ((struct span){INT64_MAX, INT64_MIN})

/* One monitor's part of a job. It needs nothing of the settings, which a reload may free. Release
 * it with scoring_free(). */
struct scoring {
    char name[NAME_SIZE];
    struct model_version *version; /* A reference to the one that serves. */
    struct monitor_config config;  /* Without its channels. */
    int64_t now;                   /* From clock_rows_until(). */
    int64_t until;                 /* Rows are complete up to here. */
    struct span written;           /* The times of samples since the last job, or NO_SPAN. */
    bool is_rewritten;             /* Samples have been erased. */

    /* What comes of it. Start from {0}. */
    struct monitor_status status;
    struct alarm_list alarms; /* Each start and each end, in turn. */
    struct record_batch records;
    bool has_more; /* It has done its share of work, and not reached `until`. */
    struct error failure;
};

void scoring_free(struct scoring *scoring);

/* Fails only if the store cannot be written. Any other failure is left in scoring->failure, since
 * it must not undo the samples that share the transaction. */
int monitors_score(struct monitors *monitors, struct store *store, struct scoring *scoring,
                   struct error *err);

/* Starts a new baseline at this time, and ends an open alarm. Of `scoring`, it reads the name and
 * the configuration. */
int monitors_rebaseline(struct monitors *monitors, struct store *store, struct scoring *scoring,
                        int64_t since, struct error *err);

#endif
