#include "store/upkeep.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/units.h"
#include "store/database.h"
#include "store/model_backup.h"
#include "store/models.h"
#include "store/prune.h"
#include "store/sample_tables.h"
#include "store/store_private.h"

/* Pruning starts when less than this is left of the database's share, and frees twice as much. */
#define HEADROOM_PART 32
#define SMALLEST_HEADROOM (12 * SPACE_PAGE)
/* What old versions and history may take of that share, once it is full. */
#define VERSIONS_PART 4
#define HISTORY_PART 16

/* One call of store_upkeep(). */
struct step {
    struct store *store;
    struct store_news *news;
    struct space_use use;
    int64_t headroom;
    int64_t room; /* What is left of the database's share after the commit to come. */
};

static void end_pruning(struct store *store)
{
    pruning_free(store->pruning);
    store->pruning = NULL;
}

void store_set_rules(struct store *store, struct store_rules *rules)
{
    end_pruning(store);
    store_rules_free(store->rules);
    store->rules = rules;
    store->space.max_size = rules->max_size;
    store->shares_are_stale = true;
}

/* Returns 1, or -1. So does update_backup(). */
static int in_transaction(struct step *step, int (*work)(struct step *step, struct error *err),
                          struct store_need need, struct error *err)
{
    struct store *store = step->store;
    if (store_begin(store, need, err) == 0 && work(step, err) == 0 && store_commit(store, err) == 0)
        return 1;
    store_rollback(store, err);
    store_news_free(step->news);
    end_pruning(store);
    return -1;
}

static int start_pruning(struct step *step, struct error *err)
{
    struct store *store = step->store;
    const int64_t share = store->space.database;
    const int dropped = store_drop_old(store, share / VERSIONS_PART, share / HISTORY_PART, err);
    if (dropped != 0)
        return dropped < 0 ? -1 : 0;
    const double excess = (double)(2 * step->headroom - step->room);
    store->pruning =
        pruning_start(&store->reader, store->rules,
                      fmin(1, excess / (double)(step->use.file - step->use.free)), err);
    return store->pruning ? 0 : -1;
}

static int prune(struct step *step, struct error *err)
{
    struct store *store = step->store;
    if (!store->pruning)
        return start_pruning(step, err);
    const int more = pruning_step(store->pruning, store->space.slice, step->news, err);
    if (more != 0)
        return more < 0 ? -1 : 0;
    const bool was_in_vain = pruning_removed(store->pruning) == 0;
    end_pruning(store);
    if (!was_in_vain)
        return 0;
    char size[UNITS_TEXT_SIZE];
    return error_set(err, ERROR_STORAGE,
                     "[store] max_size is too small: the models leave no room for samples in %s",
                     size_format(store->space.max_size, size));
}

static int settle_some(struct step *step, struct error *err)
{
    return settle(&step->store->tables,
                  step->store->space.database - (step->use.file - step->use.free), err);
}

/* Moving a page changes its parent and the map of pages too. */
static int give_space_back(struct step *step, struct error *err)
{
    char sql[64];
    snprintf(sql, sizeof sql, "PRAGMA incremental_vacuum(%d)",
             (int)(step->store->space.slice / SPACE_SEEK));
    step->store->shares_are_stale = true;
    step->store->has_shrunk = true;
    return database_execute(&step->store->reader.db, sql, err);
}

static int update_backup(struct store *store, struct error *err)
{
    store->backup_is_behind = false;
    store->backup_has_failed = model_backup_update(&store->reader.db, store->state, err) != 0;
    return store->backup_has_failed ? -1 : 1;
}

static int replace_database(struct store *store, struct store_news *news, struct error *err)
{
    end_pruning(store);
    const int result = store_start_over(store, err);
    news->set_aside = store_take_set_aside(store);
    return result;
}

static int size_up(struct step *step, int64_t bytes, struct error *err)
{
    struct store *store = step->store;
    if ((store->shares_are_stale && store_share_out(store, err)) ||
        space_measure(&store->space, &step->use, err))
        return -1;
    store->shares_are_stale = false;
    store->gives_space_back &= step->use.free > 0;
    const int64_t part = store->space.database / HEADROOM_PART;
    step->headroom = part < SMALLEST_HEADROOM ? SMALLEST_HEADROOM : part;
    step->room = store->space.database - (step->use.file - step->use.free) - bytes;
    return 0;
}

/* While a database that is too large shrinks, commits use the pages that pruning has freed. */
static bool lacks_room(const struct step *step, int64_t bytes)
{
    return bytes > 0 && step->room < SMALLEST_HEADROOM / 2 &&
           step->use.free < bytes + SMALLEST_HEADROOM;
}

static void rest(struct store *store, int64_t bytes)
{
    if (store->has_shrunk) /* The file follows only when the log is emptied. */
        space_empty_log(&store->space);
    store->has_shrunk = false;
    if (bytes == 0) /* The kernel's cache has the same pages. */
        sqlite3_db_release_memory(store->reader.db.handle);
}

/* Does the most pressing task. Returns 1, or 0 if there is none, or -1. */
static int do_next(struct step *step, int64_t bytes, bool must_settle, struct error *err)
{
    struct store *store = step->store;
    const struct store_need adding = {store->space.slice, false},
                            freeing = {store->space.slice, true};
    const bool is_too_large = step->use.file > store->space.database;
    if (store->backup_is_behind && !is_too_large)
        return update_backup(store, err);
    if (must_settle && step->room + bytes >= SMALLEST_HEADROOM / 2)
        return in_transaction(step, settle_some, adding, err);
    if (store->pruning || step->room < step->headroom)
        return in_transaction(step, prune, freeing, err);
    if (step->use.free > 0 && (is_too_large || store->gives_space_back))
        return in_transaction(step, give_space_back, freeing, err);
    rest(store, bytes);
    return store->backup_has_failed && bytes == 0 ? update_backup(store, err) : 0;
}

enum upkeep_state store_upkeep(struct store *store, int64_t bytes, struct store_news *news,
                               struct error *err)
{
    if (!store->is_open || damage_is_marked(store->path))
        return replace_database(store, news, err) ? UPKEEP_FAILED : UPKEEP_URGENT;
    struct step step = {store, news, .headroom = 0};
    if (bytes > store->space.log) /* It cannot fit, so nothing is pruned for it. */
        bytes = 0;
    if (size_up(&step, bytes, err))
        goto fail;
    const int must_settle = settle_is_due(&store->tables, err);
    if (must_settle < 0)
        goto fail;
    const int done = do_next(&step, bytes, must_settle, err);
    if (done < 0)
        goto fail;
    if (done == 0)
        return UPKEEP_DONE;
    return lacks_room(&step, bytes) || must_settle ? UPKEEP_URGENT : UPKEEP_PENDING;
fail:
    return damage_is_marked(store->path) ? UPKEEP_URGENT : UPKEEP_FAILED;
}
