#include "store/upkeep.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/units.h"
#include "store/blocks.h"
#include "store/cursor.h"
#include "store/model_backup.h"
#include "store/models.h"
#include "store/owned_sample.h"
#include "store/packing.h"
#include "store/record_expiry.h"
#include "store/samples.h"
#include "store/store_private.h"

/* Pruning starts when less than this is left of the database's share, and frees twice as much. */
#define HEADROOM_PART 32
#define SMALLEST_HEADROOM (12 * SPACE_PAGE)
/* What old versions, history and records may take of that share, once it is full. */
#define VERSIONS_PART 4
#define VERSIONS_PART_IN_NEED 16
#define HISTORY_PART 16
#define RECORDS_PART 8
#define OVERDUE 2                          /* The pressure from which commits wait for a flush. */
#define TIDIED_AT_CLOSE (INT64_C(8) << 20) /* More would make stopping slow. */

/* One call of store_upkeep(). */
struct step {
    struct store *store;
    struct store_news *news;
    int64_t bytes; /* Of the commit to come. */
    struct space_use use;
    int64_t headroom;
    int64_t room; /* What is left of the database's share after that commit. */

    bool must_settle;
    size_t bank;
    struct record_chore chore;
    bool is_urgent;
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
    store->records_reviewed_at = 0;
    packing_configure(store, rules->pack_after);
}

void store_set_time(struct store *store, int64_t now)
{
    store->packing.now = now;
}

enum purpose {
    ADDS,
    FREES,
    CHANGES_LITTLE, /* It is let through on a full disk, but gets no help there. */
};

static int in_transaction(struct step *step, int (*work)(struct step *step, struct error *err),
                          enum purpose purpose, struct error *err)
{
    struct store *store = step->store;
    const struct store_need need = {purpose == CHANGES_LITTLE ? 0 : store->space.slice,
                                    .frees = purpose == FREES};
    if (store_begin(store, need, err) == 0 && work(step, err) == 0 && store_commit(store, err) == 0)
        return 0;
    store_rollback(store, err);
    store_news_free(step->news);
    return -1;
}

/* Each task returns 1 if it has taken a step, or 0 if it has nothing to do, or -1. */

static int review_work(struct step *step, struct error *err)
{
    return packing_review(step->store, err);
}

static int review_packing(struct step *step, struct error *err)
{
    if (!step->store->packing.must_review)
        return 0;
    step->is_urgent = true;
    if (in_transaction(step, review_work, CHANGES_LITTLE, err) == 0)
        return 1;
    step->store->packing.must_review = true;
    return -1;
}

static int check_suspect_work(struct step *step, struct error *err)
{
    struct store *store = step->store;
    const struct suspect suspect = store->suspects.items[--store->suspects.count];
    if (suspect.is_segment)
        return segments_drop_damaged(&store->reader.db, suspect.id, suspect.id, err);
    return blocks_drop_if_damaged(&store->reader, suspect.id, err);
}

static int check_suspect(struct step *step, struct error *err)
{
    suspects_collect(&step->store->suspects, &step->store->reader.db);
    if (step->store->suspects.count == 0)
        return 0;
    return in_transaction(step, check_suspect_work, FREES, err) ? -1 : 1;
}

static int announce_work(struct step *step, struct error *err)
{
    struct store_news *news = step->news;
    news->loss = (struct erasure){news->lost_block.channel_id, .is_routine = true,
                                  .count = news->lost_block.count};
    if (news->loss.channel && samples_find_ends(step->store, &news->loss, err))
        return -1;
    return lost_blocks_trim(&step->store->reader.db, news->lost_block.number, err);
}

static int announce_lost_block(struct step *step, struct error *err)
{
    struct store *store = step->store;
    const int found =
        store_read_lost_block(&store->reader, store->announced_loss, &step->news->lost_block, err);
    if (found != 1)
        return found;
    step->is_urgent = true;
    if (in_transaction(step, announce_work, FREES, err))
        return -1;
    store->announced_loss = step->news->lost_block.number;
    return 1;
}

static bool is_too_large(const struct step *step)
{
    return step->use.file > step->store->space.database;
}

/* Once it has failed, it waits for a pause in the commits. */
static int back_up_models(struct step *step, struct error *err)
{
    struct store *store = step->store;
    const bool is_due = store->backup_is_behind || (store->backup_has_failed && step->bytes == 0);
    if (!is_due || is_too_large(step))
        return 0;
    store->backup_is_behind = false;
    store->backup_has_failed = model_backup_update(&store->reader.db, store->state, err) != 0;
    return store->backup_has_failed ? -1 : 1;
}

/* The samples are in both places until the last step, which frees more than all have taken. */
static int flush_work(struct step *step, struct error *err)
{
    if (space_allow_overdraft(&step->store->space, true, err))
        return -1;
    return packing_flush(step->store, err);
}

static int flush_segments(struct step *step, struct error *err)
{
    const double pressure = packing_flush_pressure(step->store);
    if (pressure < 1)
        return 0;
    step->is_urgent |= pressure >= OVERDUE;
    if (in_transaction(step, flush_work, ADDS, err) == 0)
        return packing_end_flush_step(step->store, err) ? -1 : 1;
    step->store->packing.flush.until = 0;
    return -1;
}

static int settle_work(struct step *step, struct error *err)
{
    const struct space *space = &step->store->space;
    return plain_settle(&step->store->plain, step->bank, space->log / 2 >> space->caution,
                        step->room + step->bytes, err);
}

static int settle(struct step *step, struct error *err)
{
    if (!step->must_settle || step->room + step->bytes < SMALLEST_HEADROOM / 2)
        return 0;
    step->store->banks_are_stale = in_transaction(step, settle_work, ADDS, err) != 0;
    return step->store->banks_are_stale ? -1 : 1;
}

static int pack_work(struct step *step, struct error *err)
{
    return packing_pack_aged(step->store, err);
}

static int pack_aged(struct step *step, struct error *err)
{
    const int has_aged = packing_has_aged(step->store, err);
    if (has_aged != 1)
        return has_aged;
    step->store->has_packed = true;
    return in_transaction(step, pack_work, FREES, err) ? -1 : 1;
}

static int chore_work(struct step *step, struct error *err)
{
    return records_do_chore(step->store, &step->chore, err);
}

static int expire_records(struct step *step, struct error *err)
{
    const int found = records_find_chore(step->store, &step->chore, err);
    if (found != 1)
        return found;
    const enum purpose purpose = step->chore.kind == RECORDS_EXPIRE ? FREES : CHANGES_LITTLE;
    return in_transaction(step, chore_work, purpose, err) ? -1 : 1;
}

static int start_pruning(struct step *step, struct error *err)
{
    struct store *store = step->store;
    const int64_t share = store->space.database;
    int dropped = store_drop_old(store, share / VERSIONS_PART, share / HISTORY_PART, err);
    if (dropped == 0)
        dropped = records_drop_oldest(store, share / RECORDS_PART, err);
    if (dropped != 0)
        return dropped < 0 ? -1 : 0;
    const double excess = (double)(2 * step->headroom - step->room);
    store->pruned_part =
        fmin(1, fmax(2 * store->pruned_part, excess / (double)(step->use.file - step->use.free)));
    store->pruning = pruning_start(store, store->pruned_part, err);
    return store->pruning ? 0 : -1;
}

static int end_pruning_if_room(struct step *step, struct error *err)
{
    struct space_use use;
    if (space_measure(&step->store->space, &use, err))
        return -1;
    if (step->room + use.free - step->use.free >= 2 * step->headroom) {
        end_pruning(step->store);
        step->store->pruned_part = 0;
    }
    return 0;
}

/* What goes before samples that a model needs. Returns 1 if anything went, 0 or -1. */
static int drop_before_needed(struct store *store, struct error *err)
{
    const int dropped = records_drop_oldest(store, 0, err);
    if (dropped != 0)
        return dropped;
    return store_drop_old(store, store->space.database / VERSIONS_PART_IN_NEED, INT64_MAX, err);
}

/* A pass can be in vain if models give up samples that others keep. The next then asks for more. */
static int prune_work(struct step *step, struct error *err)
{
    struct store *store = step->store;
    if (!store->pruning)
        return start_pruning(step, err);
    const int dropped = pruning_is_costly(store->pruning) ? drop_before_needed(store, err) : 0;
    if (dropped != 0)
        return dropped < 0 ? -1 : end_pruning_if_room(step, err);
    const int more = pruning_step(store->pruning, space_slice(&store->space), step->news, err);
    if (more != 0)
        return more < 0 ? -1 : 0;
    const bool was_in_vain = pruning_removed(store->pruning) == 0;
    end_pruning(store);
    if (was_in_vain && store->pruned_part < 1)
        return 0;
    store->pruned_part = 0;
    if (!was_in_vain)
        return 0;
    const int last_resort = records_drop_oldest(store, 0, err);
    if (last_resort != 0)
        return last_resort < 0 ? -1 : 0;
    char size[UNITS_TEXT_SIZE];
    return error_set(err, ERROR_STORAGE,
                     "[store] max_size is too small: the models leave no room for samples in %s",
                     size_format(store->space.max_size, size));
}

static int prune(struct step *step, struct error *err)
{
    if (!step->store->pruning && step->room >= step->headroom)
        return 0;
    if (in_transaction(step, prune_work, FREES, err) == 0)
        return 1;
    end_pruning(step->store);
    step->store->pruned_part = 0;
    return -1;
}

/* Moving a page changes its parent and the map of pages too. */
static int vacuum_work(struct step *step, struct error *err)
{
    char sql[64];
    snprintf(sql, sizeof sql, "PRAGMA incremental_vacuum(%d)",
             (int)(space_slice(&step->store->space) / SPACE_SEEK) + 1);
    step->store->shares_are_stale = true;
    step->store->has_shrunk = true;
    return database_execute(&step->store->reader.db, sql, err);
}

/* Packing gives space back only if it has freed much, since new rows soon take a little again. */
static int give_space_back(struct step *step, struct error *err)
{
    struct store *store = step->store;
    store->gives_space_back |= store->has_packed && step->use.free > step->use.file / 2;
    store->has_packed = false;
    store->gives_space_back &= step->use.free > 0;
    if (step->use.free == 0 || !(is_too_large(step) || store->gives_space_back))
        return 0;
    return in_transaction(step, vacuum_work, FREES, err) ? -1 : 1;
}

/* The most pressing first. */
static int (*const tasks[])(struct step *step, struct error *err) = {
    review_packing, announce_lost_block, check_suspect,  back_up_models, flush_segments,
    settle,         pack_aged,           expire_records, prune,          give_space_back,
};

/* A task that fails is postponed until no other has anything to do. Only if it fails then too is
 * that reported. Returns as a task does. */
static int do_next(struct step *step, struct error *err)
{
    struct store *store = step->store;
    for (int takes_postponed = 0; takes_postponed <= 1; takes_postponed++) {
        for (size_t i = 0; i < ARRAY_LENGTH(tasks); i++) {
            const unsigned bit = 1U << i;
            if (((store->postponed & bit) != 0) != takes_postponed)
                continue;
            const int result = tasks[i](step, err);
            if (result < 0 && takes_postponed) {
                store->postponed = bit; /* The others go first next time. */
                return -1;
            }
            store->postponed = result < 0 ? store->postponed | bit : store->postponed & ~bit;
            if (result != 0)
                return 1;
        }
    }
    return 0;
}

static int size_up(struct step *step, struct error *err)
{
    struct store *store = step->store;
    if ((store->shares_are_stale && store_share_out(store, err)) ||
        (store->banks_are_stale && plain_count_banks(&store->plain, err)) ||
        space_measure(&store->space, &step->use, err))
        return -1;
    store->shares_are_stale = store->banks_are_stale = false;
    const int64_t part = store->space.database / HEADROOM_PART;
    step->headroom = part < SMALLEST_HEADROOM ? SMALLEST_HEADROOM : part;
    step->room = store->space.database - (step->use.file - step->use.free) - step->bytes -
                 store->space.shortfall;
    const int found =
        plain_find_due_bank(&store->plain, packing_settles_since(store), &step->bank, err);
    step->must_settle = found == 1;
    return found < 0 ? -1 : 0;
}

/* While a database that is too large shrinks, commits use the pages that pruning has freed. */
static bool lacks_room(const struct step *step)
{
    return step->bytes > 0 && step->room < SMALLEST_HEADROOM / 2 &&
           step->use.free < step->bytes + step->store->space.shortfall + SMALLEST_HEADROOM;
}

static void rest(struct store *store, int64_t bytes)
{
    if (store->has_shrunk) /* The file follows only when the log is emptied. */
        space_empty_log(&store->space);
    store->has_shrunk = false;
    if (bytes > 0)
        return;
    space_restore_reserve(&store->space);
    sqlite3_db_release_memory(store->reader.db.handle); /* The kernel's cache has the same pages. */
    cursor_drop_caches(&store->reader);
}

static int replace_database(struct store *store, struct store_news *news, struct error *err)
{
    end_pruning(store);
    const int result = store_start_over(store, err);
    news->set_aside = store_take_set_aside(store);
    return result;
}

enum upkeep_state store_upkeep(struct store *store, int64_t bytes, struct store_news *news,
                               struct error *err)
{
    if (store->refusal)
        return UPKEEP_DONE;
    if (!store->is_open || damage_is_marked(store->path))
        return replace_database(store, news, err) ? UPKEEP_FAILED : UPKEEP_URGENT;
    if (rescue_is_needed(&store->files, store->path)) {
        news->was_rescued = store_rescue(store, err) == 0;
        return news->was_rescued ? UPKEEP_URGENT : UPKEEP_FAILED;
    }
    /* What cannot fit has nothing pruned for it. */
    struct step step = {store, news, .bytes = bytes > store->space.log ? 0 : space_taken_by(bytes)};
    const int done = size_up(&step, err) ? -1 : do_next(&step, err);
    if (done < 0)
        return damage_is_marked(store->path) ? UPKEEP_URGENT : UPKEEP_FAILED;
    if (done == 0) {
        rest(store, bytes);
        return UPKEEP_DONE;
    }
    const bool is_urgent =
        step.is_urgent || step.must_settle || lacks_room(&step) || damage_is_marked(store->path);
    return is_urgent ? UPKEEP_URGENT : UPKEEP_PENDING;
}

/* With packing on, a small store is left as small as it can be. A failure costs nothing. */
void store_end_upkeep(struct store *store)
{
    struct error err;
    struct store_news news = {0};
    struct step step = {store, &news, .bytes = 0};
    if (!store || !store->is_open || damage_is_marked(store->path))
        return;
    if (rescue_is_needed(&store->files, store->path) && store_rescue(store, &err))
        return;
    if (store->packing.after < 0 || store->segments.bytes > TIDIED_AT_CLOSE)
        return;
    store->packing.drains = true;
    while (flush_segments(&step, &err) == 1)
        continue;
    store->gives_space_back = true;
    while (size_up(&step, &err) == 0 && step.use.free <= TIDIED_AT_CLOSE &&
           give_space_back(&step, &err) == 1)
        continue;
    rest(store, 0);
}
