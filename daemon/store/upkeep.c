#include "store/upkeep.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/units.h"
#include "store/damage.h"
#include "store/handles.h"
#include "store/model_backup.h"
#include "store/models.h"
#include "store/owned_sample.h"
#include "store/prune.h"
#include "store/settle.h"

/* Pruning starts when less than this is left of the database's share, and frees twice as much. */
#define HEADROOM_PART 32
#define SMALLEST_HEADROOM (12 * SPACE_PAGE)
/* What old versions and history may take of that share, once it is full. */
#define VERSIONS_PART 4
#define HISTORY_PART 16

/* One call of store_upkeep(). */
struct chore {
    struct store *store;
    struct store_news *news;
    struct space_use use;
    int64_t headroom;
    int64_t room; /* What is left of the database's share after the commit to come. */
};

void store_news_free(struct store_news *news)
{
    for (size_t i = 0; i < news->erasure_count; i++)
        sample_release(&news->erasures[i].newest);
    free(news->set_aside);
    news->set_aside = NULL;
    news->erasure_count = 0;
}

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

/* Returns 1, or -1. So does update_spares(). */
static int in_transaction(struct chore *chore, int (*work)(struct chore *chore, struct error *err),
                          struct store_need need, struct error *err)
{
    struct store *store = chore->store;
    if (store_begin(store, need, err) == 0 && work(chore, err) == 0 &&
        store_commit(store, err) == 0)
        return 1;
    store_rollback(store, err);
    store_news_free(chore->news);
    end_pruning(store);
    return -1;
}

static int start_pruning(struct chore *chore, struct error *err)
{
    struct store *store = chore->store;
    const int64_t share = store->space.database;
    const int dropped = store_drop_old(store, share / VERSIONS_PART, share / HISTORY_PART, err);
    if (dropped != 0)
        return dropped < 0 ? -1 : 0;
    const double excess = (double)(2 * chore->headroom - chore->room);
    store->pruning =
        pruning_start(store, fmin(1, excess / (double)(chore->use.file - chore->use.free)), err);
    return store->pruning ? 0 : -1;
}

static int prune(struct chore *chore, struct error *err)
{
    struct store *store = chore->store;
    if (!store->pruning)
        return start_pruning(chore, err);
    const int more = pruning_step(store->pruning, chore->news, err);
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

static int settle_some(struct chore *chore, struct error *err)
{
    return settle(chore->store, chore->store->space.database - (chore->use.file - chore->use.free),
                  err);
}

/* Moving a page changes its parent and the map of pages too. */
static int give_space_back(struct chore *chore, struct error *err)
{
    char sql[64];
    snprintf(sql, sizeof sql, "PRAGMA incremental_vacuum(%d)",
             (int)(chore->store->space.slice / SPACE_SEEK));
    chore->store->shares_are_stale = true;
    chore->store->has_shrunk = true;
    return database_execute(&chore->store->reader.db, sql, err);
}

static int update_spares(struct store *store, struct error *err)
{
    store->spares_are_behind = false;
    store->spares_have_failed = model_backup_update(&store->reader.db, store->state, err) != 0;
    return store->spares_have_failed ? -1 : 1;
}

static int replace_database(struct store *store, struct store_news *news, struct error *err)
{
    end_pruning(store);
    const int result = store_start_over(store, err);
    news->set_aside = store_take_set_aside(store);
    return result;
}

static int size_up(struct chore *chore, int64_t bytes, struct error *err)
{
    struct store *store = chore->store;
    if ((store->shares_are_stale && space_share_out(store, err)) ||
        space_measure(store, &chore->use, err))
        return -1;
    store->shares_are_stale = false;
    store->gives_space_back &= chore->use.free > 0;
    const int64_t part = store->space.database / HEADROOM_PART;
    chore->headroom = part < SMALLEST_HEADROOM ? SMALLEST_HEADROOM : part;
    chore->room = store->space.database - (chore->use.file - chore->use.free) - bytes;
    return 0;
}

/* While a database that is too large shrinks, commits use the pages that pruning has freed. */
static bool lacks_room(const struct chore *chore, int64_t bytes)
{
    return bytes > 0 && chore->room < SMALLEST_HEADROOM / 2 &&
           chore->use.free < bytes + SMALLEST_HEADROOM;
}

static void rest(struct store *store, int64_t bytes)
{
    if (store->has_shrunk) /* The file follows only when the log is emptied. */
        space_empty_log(store);
    store->has_shrunk = false;
    if (bytes == 0) /* The kernel's cache has the same pages. */
        sqlite3_db_release_memory(store->reader.db.handle);
}

/* Does the most pressing chore. Returns 1, or 0 if there is none, or -1. */
static int do_next(struct chore *chore, int64_t bytes, bool must_settle, struct error *err)
{
    struct store *store = chore->store;
    const struct store_need adding = {store->space.slice, false},
                            freeing = {store->space.slice, true};
    const bool is_too_large = chore->use.file > store->space.database;
    if (store->spares_are_behind && !is_too_large)
        return update_spares(store, err);
    if (must_settle && chore->room + bytes >= SMALLEST_HEADROOM / 2)
        return in_transaction(chore, settle_some, adding, err);
    if (store->pruning || chore->room < chore->headroom)
        return in_transaction(chore, prune, freeing, err);
    if (chore->use.free > 0 && (is_too_large || store->gives_space_back))
        return in_transaction(chore, give_space_back, freeing, err);
    rest(store, bytes);
    return store->spares_have_failed && bytes == 0 ? update_spares(store, err) : 0;
}

enum upkeep_state store_upkeep(struct store *store, int64_t bytes, struct store_news *news,
                               struct error *err)
{
    if (!store->is_open || damage_is_marked(store->path))
        return replace_database(store, news, err) ? UPKEEP_FAILED : UPKEEP_URGENT;
    struct chore chore = {store, news, .headroom = 0};
    if (bytes > store->space.log) /* It cannot fit, so nothing is pruned for it. */
        bytes = 0;
    const int must_settle = size_up(&chore, bytes, err) ? -1 : settle_is_due(store, err);
    const int done = must_settle < 0 ? -1 : do_next(&chore, bytes, must_settle, err);
    if (done < 0)
        return damage_is_marked(store->path) ? UPKEEP_URGENT : UPKEEP_FAILED;
    if (done == 0)
        return UPKEEP_DONE;
    return lacks_room(&chore, bytes) || must_settle ? UPKEEP_URGENT : UPKEEP_PENDING;
}
