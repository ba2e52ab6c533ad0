#include "store/prune.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/times.h"
#include "features/retention.h"
#include "store/owned_sample.h"
#include "store/sample_tables.h"

/* Needed samples go before the loose ones fall below this part of the store. That leaves room for
 * small channels, and for inputs whose labels are yet to come. */
#define LOOSE_PART 0.1
#define COUNTING_BYTES (INT64_C(4) << 20) /* Read in one step. */

enum kind {
    LOOSE,
    NEEDED,
    KINDS
};

/* What one channel has of each kind, and is to give up. */
struct holding {
    int64_t id;
    char *name;
    int64_t samples[KINDS], quota[KINDS];
};

struct pruning {
    struct store_reader *reader;
    const struct store_rules *rules;
    double part;
    int64_t removed;
    struct spans *labels; /* For each model. */
    struct holding *channels;
    size_t model_count, channel_count, channel_capacity;

    /* How far it has got. */
    enum {
        FINDING_LABELS,
        COUNTING,
        REMOVING
    } stage;
    size_t at; /* The model or the channel. */
    bool has_retained;
    struct spans retained; /* Of that channel. */
    size_t gap;            /* The next to work on: the one before this span. */
    int64_t from;          /* Within it. */
};

struct store_rules *store_rules_create(int64_t max_size, struct error *err)
{
    struct store_rules *rules = calloc(1, sizeof *rules);
    if (rules)
        rules->max_size = max_size;
    else
        error_no_memory(err);
    return rules;
}

int store_rules_add(struct store_rules *rules, const struct feature_spec *spec,
                    const struct window_size *window, struct error *err)
{
    struct store_model *models =
        array_grow(rules->models, &rules->model_capacity, rules->model_count + 1, sizeof *models);
    if (!models)
        return error_no_memory(err);
    rules->models = models;
    struct store_model *model = &models[rules->model_count++];
    *model = (struct store_model){.spec = feature_spec_copy(spec, err), .window = *window};
    return model->spec ? 0 : -1;
}

void store_rules_free(struct store_rules *rules)
{
    if (!rules)
        return;
    for (size_t i = 0; i < rules->model_count; i++)
        feature_spec_free(rules->models[i].spec);
    free(rules->models);
    free(rules);
}

void store_news_free(struct store_news *news)
{
    for (size_t i = 0; i < news->erasure_count; i++)
        sample_release(&news->erasures[i].newest);
    free(news->set_aside);
    news->set_aside = NULL;
    news->erasure_count = 0;
}

void pruning_free(struct pruning *pruning)
{
    if (!pruning)
        return;
    for (size_t i = 0; i < pruning->model_count; i++)
        spans_free(&pruning->labels[i]);
    for (size_t i = 0; i < pruning->channel_count; i++)
        free(pruning->channels[i].name);
    spans_free(&pruning->retained);
    free(pruning->labels);
    free(pruning->channels);
    free(pruning);
}

static int add_channel(struct pruning *pruning, sqlite3_stmt *row, struct error *err)
{
    struct holding *channels = array_grow(pruning->channels, &pruning->channel_capacity,
                                          pruning->channel_count + 1, sizeof *channels);
    pruning->channels = channels ? channels : pruning->channels;
    const char *name = (const char *)sqlite3_column_text(row, 1);
    char *copy = channels && name ? strdup(name) : NULL;
    if (!copy)
        return error_no_memory(err);
    channels[pruning->channel_count++] = (struct holding){
        sqlite3_column_int64(row, 0), copy, .samples[NEEDED] = sqlite3_column_int64(row, 2)};
    return 0;
}

struct pruning *pruning_start(struct store_reader *reader, const struct store_rules *rules,
                              double part, struct error *err)
{
    const size_t models = rules ? rules->model_count : 0;
    struct pruning *pruning = calloc(1, sizeof *pruning);
    struct spans *labels = calloc(models + 1, sizeof *labels);
    if (!pruning || !labels) {
        free(pruning);
        free(labels);
        error_no_memory(err);
        return NULL;
    }
    *pruning = (struct pruning){reader, rules, part, .labels = labels, .model_count = models};
    sqlite3_stmt *rows =
        database_statement(&reader->db, "SELECT id, name, count FROM channel WHERE count > 0", err);
    int found;
    while ((found = database_step(&reader->db, rows, err)) == 1 &&
           add_channel(pruning, rows, err) == 0)
        continue;
    sqlite3_reset(rows);
    if (found == 0)
        return pruning;
    pruning_free(pruning);
    return NULL;
}

int64_t pruning_removed(const struct pruning *pruning)
{
    return pruning->removed;
}

static int find_retained(struct pruning *pruning, const struct holding *channel, struct error *err)
{
    const struct sample_source source = store_reader_source(pruning->reader);
    if (pruning->has_retained)
        return 0;
    for (size_t i = 0; i < pruning->model_count; i++) {
        if (retention_add(&pruning->retained, channel->name, pruning->rules->models[i].spec,
                          &pruning->labels[i], &source, err))
            return -1;
    }
    pruning->has_retained = true;
    pruning->gap = 0;
    pruning->from = INT64_MIN;
    return 0;
}

static void leave_channel(struct pruning *pruning)
{
    spans_free(&pruning->retained);
    pruning->has_retained = false;
    pruning->at++;
}

static bool has_gap(const struct pruning *pruning)
{
    return pruning->gap <= pruning->retained.count && pruning->from < INT64_MAX;
}

/* The sample just before a span is retained with it, since a row may hold on to that one. */
static int find_gap_end(struct pruning *pruning, int64_t channel, int64_t *end, struct error *err)
{
    static const char sql[] = "SELECT ifnull(max(time) - 1, ?3) FROM settled "
                              "WHERE channel = ?1 AND time < ?2";
    *end = INT64_MAX;
    if (pruning->gap == pruning->retained.count)
        return 0;
    const int64_t values[] = {channel, pruning->retained.items[pruning->gap].from, INT64_MIN};
    return database_ask(&pruning->reader->db, sql, values, end, err);
}

/* Passes over the next of the channel's loose samples, all in one gap. */
static int walk_on(struct pruning *pruning, struct walk *walk, int64_t *budget, struct error *err)
{
    walk->from = pruning->from;
    if (find_gap_end(pruning, walk->channel, &walk->to, err) ||
        erase_walk(&pruning->reader->db, walk, budget, err))
        return -1;
    *budget -= 4 * SAMPLE_STORED_BYTES;
    if (walk->has_more)
        pruning->from = walk->last + 1;
    else if (pruning->gap++ < pruning->retained.count)
        pruning->from = time_add(pruning->retained.items[pruning->gap - 1].to, 1);
    return 0;
}

static int count_loose(struct pruning *pruning, struct holding *channel, int64_t *budget,
                       struct error *err)
{
    if (find_retained(pruning, channel, err))
        return -1;
    struct walk walk = {channel->id, .most = INT64_MAX, .count = channel->samples[NEEDED]};
    if (pruning->retained.count > 0 && walk_on(pruning, &walk, budget, err))
        return -1;
    const int64_t loose =
        walk.count < channel->samples[NEEDED] ? walk.count : channel->samples[NEEDED];
    channel->samples[LOOSE] += loose;
    channel->samples[NEEDED] -= loose;
    if (pruning->retained.count == 0 || !has_gap(pruning))
        leave_channel(pruning);
    return 0;
}

/* Sets the quotas that leave no channel more than `level` of this kind, and returns their sum. */
static int64_t cut_to(struct pruning *pruning, enum kind kind, int64_t level)
{
    int64_t sum = 0;
    for (struct holding *each = pruning->channels;
         each < pruning->channels + pruning->channel_count; each++)
        sum += each->quota[kind] = each->samples[kind] > level ? each->samples[kind] - level : 0;
    return sum;
}

/* The largest channels give first, down to a common level. */
static void share_out(struct pruning *pruning, enum kind kind, int64_t wanted)
{
    int64_t enough = 0, too_few = cut_to(pruning, kind, 0) + 1;
    while (too_few - enough > 1) {
        const int64_t level = enough + (too_few - enough) / 2;
        if (cut_to(pruning, kind, level) >= wanted)
            enough = level;
        else
            too_few = level;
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
static int remove_some(struct pruning *pruning, struct holding *channel, struct erasure *erasure,
                       int64_t *budget, struct error *err)
{
    struct database *db = &pruning->reader->db;
    const enum kind kind = channel->quota[LOOSE] > 0 ? LOOSE : NEEDED;
    struct walk walk = {channel->id, INT64_MIN, INT64_MAX, .most = channel->quota[kind]};
    if (kind == LOOSE &&
        (find_retained(pruning, channel, err) || walk_on(pruning, &walk, budget, err)))
        return -1;
    if (kind == NEEDED && erase_walk(db, &walk, budget, err))
        return -1;
    const bool is_exhausted = kind == LOOSE ? !has_gap(pruning) : !walk.has_more;
    channel->quota[kind] = is_exhausted ? 0 : channel->quota[kind] - walk.count;
    if (walk.count == 0)
        return 0;
    *budget -= SPACE_SEEK;
    return erase_range(db, erasure, walk.from, walk.last, err);
}

static int remove_quota(struct pruning *pruning, struct holding *channel, struct store_news *news,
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
    return erase_find_ends(&pruning->reader->db, &news->erasures[news->erasure_count++], err);
}

static int find_labels(struct pruning *pruning, struct error *err)
{
    const struct sample_source source = store_reader_source(pruning->reader);
    const size_t model = pruning->at++;
    if (model < pruning->model_count)
        return retention_find_labels(&pruning->labels[model], pruning->rules->models[model].spec,
                                     &pruning->rules->models[model].window, &source, err);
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

int pruning_step(struct pruning *pruning, int64_t budget, struct store_news *news,
                 struct error *err)
{
    if (pruning->stage == FINDING_LABELS)
        return find_labels(pruning, err) ? -1 : 1;
    if (pruning->stage == COUNTING)
        return count(pruning, err) ? -1 : 1;
    while (budget > 0 && pruning->at < pruning->channel_count &&
           news->erasure_count < ARRAY_LENGTH(news->erasures)) {
        if (remove_quota(pruning, &pruning->channels[pruning->at], news, &budget, err))
            return -1;
    }
    return pruning->at < pruning->channel_count;
}
