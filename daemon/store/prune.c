/* A pass finds each model's labels, counts each channel's loose samples (those that no model
 * needs), sets each channel's quota, and then removes that many of its oldest. */
#include "store/prune.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/times.h"
#include "store/erase.h"
#include "store/owned_sample.h"
#include "store/retention.h"

/* Needed samples go before the loose ones fall below this part of the store. That leaves room for
 * small channels, and for inputs whose labels are yet to come. */
#define LOOSE_PART 0.1
#define COUNTING_BYTES (INT64_C(4) << 20) /* Read in one step. */

enum kind {
    LOOSE,
    NEEDED,
    PRESETS
};

struct bulk {
    int64_t id;
    char *name;
    int64_t samples[PRESETS], quota[PRESETS];
};

struct pruning {
    struct store *store;
    double part;
    int64_t removed;
    struct spans *labels; /* For each model. */
    struct bulk *channels;
    size_t model_count, channel_count, channel_capacity;

    /* How far it has got. */
    enum {
        FINDING_LABELS,
        COUNTING,
        REMOVING
    } stage;
    size_t at; /* The model or the channel. */
    bool has_spared;
    struct spans spared; /* Of that channel. */
    size_t gap;          /* The next to work on: the one before this span. */
    int64_t from;        /* Within it. */
};

void pruning_free(struct pruning *pruning)
{
    if (!pruning)
        return;
    for (size_t i = 0; i < pruning->model_count; i++)
        spans_free(&pruning->labels[i]);
    for (size_t i = 0; i < pruning->channel_count; i++)
        free(pruning->channels[i].name);
    spans_free(&pruning->spared);
    free(pruning->labels);
    free(pruning->channels);
    free(pruning);
}

static int add_channel(struct pruning *pruning, sqlite3_stmt *row, struct error *err)
{
    struct bulk *channels = array_grow(pruning->channels, &pruning->channel_capacity,
                                       pruning->channel_count + 1, sizeof *channels);
    pruning->channels = channels ? channels : pruning->channels;
    const char *name = (const char *)sqlite3_column_text(row, 1);
    char *copy = channels && name ? strdup(name) : NULL;
    if (!copy)
        return error_no_memory(err);
    channels[pruning->channel_count++] = (struct bulk){
        sqlite3_column_int64(row, 0), copy, .samples[NEEDED] = sqlite3_column_int64(row, 2)};
    return 0;
}

static int list_channels(struct pruning *pruning, struct error *err)
{
    struct database *db = &pruning->store->reader.db;
    sqlite3_stmt *rows =
        database_statement(db, "SELECT id, name, count FROM channel WHERE count > 0", err);
    int found = rows ? 1 : -1;
    while (found == 1 && (found = database_step(db, rows, err)) == 1)
        found = add_channel(pruning, rows, err) ? -1 : 1;
    sqlite3_reset(rows);
    return found;
}

struct pruning *pruning_start(struct store *store, double part, struct error *err)
{
    const size_t models = store->rules ? store->rules->model_count : 0;
    struct pruning *pruning = calloc(1, sizeof *pruning);
    struct spans *labels = calloc(models + 1, sizeof *labels);
    if (!pruning || !labels) {
        free(pruning);
        free(labels);
        error_no_memory(err);
        return NULL;
    }
    *pruning = (struct pruning){store, part, .labels = labels, .model_count = models};
    if (list_channels(pruning, err) == 0)
        return pruning;
    pruning_free(pruning);
    return NULL;
}

int64_t pruning_removed(const struct pruning *pruning)
{
    return pruning->removed;
}

static int find_spared(struct pruning *pruning, const struct bulk *channel, struct error *err)
{
    struct store *store = pruning->store;
    if (pruning->has_spared)
        return 0;
    for (size_t i = 0; i < pruning->model_count; i++) {
        if (retention_add(&pruning->spared, channel->name, &store->rules->models[i],
                          &pruning->labels[i], &store->reader, err))
            return -1;
    }
    pruning->has_spared = true;
    pruning->gap = 0;
    pruning->from = INT64_MIN;
    return 0;
}

static void leave_channel(struct pruning *pruning)
{
    spans_free(&pruning->spared);
    pruning->has_spared = false;
    pruning->at++;
}

static bool has_gap(const struct pruning *pruning)
{
    return pruning->gap <= pruning->spared.count && pruning->from < INT64_MAX;
}

/* The sample just before a span is spared with it, since a row may hold on to that one. */
static int find_gap_end(struct pruning *pruning, int64_t channel, int64_t *end, struct error *err)
{
    static const char sql[] = "SELECT ifnull(max(time) - 1, ?3) FROM settled "
                              "WHERE channel = ?1 AND time < ?2";
    *end = INT64_MAX;
    if (pruning->gap == pruning->spared.count)
        return 0;
    const int64_t values[] = {channel, pruning->spared.items[pruning->gap].from, INT64_MIN};
    return database_ask(&pruning->store->reader.db, sql, values, end, err);
}

/* Passes over the next of the channel's loose samples, all in one gap. */
static int walk_on(struct pruning *pruning, struct walk *walk, int64_t *budget, struct error *err)
{
    walk->from = pruning->from;
    if (find_gap_end(pruning, walk->channel, &walk->to, err) ||
        erase_walk(&pruning->store->reader.db, walk, budget, err))
        return -1;
    *budget -= 4 * SAMPLE_STORED_BYTES;
    if (walk->has_more)
        pruning->from = walk->last + 1;
    else if (pruning->gap++ < pruning->spared.count)
        pruning->from = time_add(pruning->spared.items[pruning->gap - 1].to, 1);
    return 0;
}

static int count_loose(struct pruning *pruning, struct bulk *channel, int64_t *budget,
                       struct error *err)
{
    if (find_spared(pruning, channel, err))
        return -1;
    struct walk walk = {channel->id, .most = INT64_MAX, .count = channel->samples[NEEDED]};
    if (pruning->spared.count > 0 && walk_on(pruning, &walk, budget, err))
        return -1;
    const int64_t loose =
        walk.count < channel->samples[NEEDED] ? walk.count : channel->samples[NEEDED];
    channel->samples[LOOSE] += loose;
    channel->samples[NEEDED] -= loose;
    if (pruning->spared.count == 0 || !has_gap(pruning))
        leave_channel(pruning);
    return 0;
}

/* Sets the quotas that leave no channel more than `level` of this kind, and returns their sum. */
static int64_t cut_to(struct pruning *pruning, enum kind kind, int64_t level)
{
    int64_t sum = 0;
    for (struct bulk *each = pruning->channels; each < pruning->channels + pruning->channel_count;
         each++)
        sum += each->quota[kind] = each->samples[kind] > level ? each->samples[kind] - level : 0;
    return sum;
}

/* The bulkiest channels give first, down to a common level. */
static void share_out(struct pruning *pruning, enum kind kind, int64_t wanted)
{
    int64_t enough = 0, too_few = cut_to(pruning, kind, 0) + 1;
    while (too_few - enough > 1) {
        const int64_t level = enough + (too_few - enough) / 2;
        *(cut_to(pruning, kind, level) >= wanted ? &enough : &too_few) = level;
    }
    cut_to(pruning, kind, enough);
}

static void set_quotas(struct pruning *pruning)
{
    const double loose = (double)cut_to(pruning, LOOSE, 0);
    const double all = loose + (double)cut_to(pruning, NEEDED, 0);
    const double wanted = ceil(pruning->part * all);
    const double of_loose = fmin(wanted, fmax(0, floor(loose - LOOSE_PART * (all - wanted))));
    share_out(pruning, LOOSE, (int64_t)of_loose);
    share_out(pruning, NEEDED, (int64_t)(wanted - of_loose));
}

/* Takes loose samples gap by gap, and then any samples, oldest first. */
static int remove_some(struct pruning *pruning, struct bulk *channel, struct erasure *erasure,
                       int64_t *budget, struct error *err)
{
    struct database *db = &pruning->store->reader.db;
    const enum kind kind = channel->quota[LOOSE] > 0 ? LOOSE : NEEDED;
    struct walk walk = {channel->id, INT64_MIN, INT64_MAX, .most = channel->quota[kind]};
    if (kind == LOOSE ? find_spared(pruning, channel, err) || walk_on(pruning, &walk, budget, err)
                      : erase_walk(db, &walk, budget, err))
        return -1;
    const bool is_exhausted = kind == LOOSE ? !has_gap(pruning) : !walk.has_more;
    channel->quota[kind] = is_exhausted ? 0 : channel->quota[kind] - walk.count;
    if (walk.count == 0)
        return 0;
    *budget -= SPACE_SEEK;
    return erase_range(db, erasure, walk.from, walk.last, err);
}

static int remove_quota(struct pruning *pruning, struct bulk *channel, struct store_news *news,
                        int64_t *budget, struct error *err)
{
    struct erasure erasure = {.channel = channel->id, .is_routine = true};
    while (channel->quota[LOOSE] + channel->quota[NEEDED] > 0 && *budget > 0) {
        if (remove_some(pruning, channel, &erasure, budget, err))
            return -1;
    }
    if (channel->quota[LOOSE] + channel->quota[NEEDED] == 0)
        leave_channel(pruning);
    if (erasure.count == 0)
        return 0;
    pruning->removed += erasure.count;
    news->erasures[news->erasure_count] = erasure;
    return erase_find_ends(&pruning->store->reader.db, &news->erasures[news->erasure_count++], err);
}

static int find_labels(struct pruning *pruning, struct error *err)
{
    struct store *store = pruning->store;
    const size_t model = pruning->at++;
    if (model < pruning->model_count)
        return retention_find_labels(&pruning->labels[model], &store->rules->models[model],
                                     &store->reader, err);
    pruning->stage = COUNTING;
    pruning->at = 0;
    return 0;
}

static int count(struct pruning *pruning, struct error *err)
{
    for (int64_t budget = COUNTING_BYTES; budget > 0 && pruning->at < pruning->channel_count;) {
        if (count_loose(pruning, &pruning->channels[pruning->at], &budget, err))
            return -1;
    }
    if (pruning->at < pruning->channel_count)
        return 0;
    set_quotas(pruning);
    pruning->stage = REMOVING;
    pruning->at = 0;
    return 0;
}

int pruning_step(struct pruning *pruning, struct store_news *news, struct error *err)
{
    if (pruning->stage == FINDING_LABELS)
        return find_labels(pruning, err) ? -1 : 1;
    if (pruning->stage == COUNTING)
        return count(pruning, err) ? -1 : 1;
    int64_t budget = pruning->store->space.slice;
    while (budget > 0 && pruning->at < pruning->channel_count &&
           news->erasure_count < ARRAY_LENGTH(news->erasures)) {
        if (remove_quota(pruning, &pruning->channels[pruning->at], news, &budget, err))
            return -1;
    }
    return pruning->at < pruning->channel_count;
}
