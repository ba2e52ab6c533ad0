#include "store/prune.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "features/retention.h"
#include "model/model_bundle.h"
#include "store/cursor.h"
#include "store/models.h"
#include "store/owned_sample.h"
#include "store/quotas.h"
#include "store/samples.h"
#include "store/store_private.h"

#define COUNTING_BYTES (INT64_C(4) << 20) /* Read in one step. */
#define CHUNK_SAMPLES 16384               /* Judged together. */
#define LEAST_COST 4                      /* Of reading a sample, counted as bytes. */

enum fate {
    LOOSE,
    GIVEN_UP, /* By every model that needs it. */
    KEPT,
};

/* The next samples of the channel at hand. */
struct chunk {
    int64_t times[CHUNK_SAMPLES + 1]; /* And then the next one's, or INT64_MAX. */
    uint8_t fates[CHUNK_SAMPLES];
    struct span doomed[CHUNK_SAMPLES / 2 + 1];
    size_t count;
};

struct pruning {
    struct store *store;
    double part;
    int64_t removed;
    struct inventory inventory;
    size_t holding_capacity, claim_capacity;
    struct model_state {
        struct feature_spec
            *learned; /* A monitor's, with the channels that its patterns matched. */
        struct spans labels;
        struct spans retained; /* Of the channel at hand. */
        bool is_losing;
    } * models;

    /* How far it has got. */
    enum {
        FINDING_LABELS,
        COUNTING,
        REMOVING
    } stage;
    size_t at; /* The model or the holding. */
    bool has_entered;
    int64_t from; /* Within the holding. INT64_MAX at its end. */
    struct chunk chunk;
};

struct store_rules *store_rules_create(int64_t max_size, int64_t pack_after, struct error *err)
{
    struct store_rules *rules = calloc(1, sizeof *rules);
    if (rules)
        *rules = (struct store_rules){.max_size = max_size, .pack_after = pack_after};
    else
        error_no_memory(err);
    return rules;
}

int store_rules_add(struct store_rules *rules, const char *name, const struct feature_spec *spec,
                    const struct window_size *window, struct error *err)
{
    struct store_model *models =
        array_grow(rules->models, &rules->model_capacity, rules->model_count + 1, sizeof *models);
    if (!models)
        return error_no_memory(err);
    rules->models = models;
    struct store_model *model = &models[rules->model_count++];
    *model = (struct store_model){strdup(name), feature_spec_copy(spec, err), .window = *window,
                                  .ahead = calloc(spec->need_count + 1, sizeof *model->ahead)};
    if (!model->name || !model->ahead)
        return error_no_memory(err);
    return model->spec ? 0 : -1;
}

void store_rules_free(struct store_rules *rules)
{
    if (!rules)
        return;
    for (size_t i = 0; i < rules->model_count; i++) {
        free(rules->models[i].name);
        free(rules->models[i].ahead);
        feature_spec_free(rules->models[i].spec);
    }
    free(rules->models);
    free(rules);
}

void pruning_free(struct pruning *pruning)
{
    if (!pruning)
        return;
    for (size_t i = 0; i < pruning->inventory.model_count; i++) {
        feature_spec_free(pruning->models[i].learned);
        spans_free(&pruning->models[i].labels);
        spans_free(&pruning->models[i].retained);
    }
    for (size_t i = 0; i < pruning->inventory.holding_count; i++)
        free(pruning->inventory.holdings[i].name);
    free(pruning->models);
    free(pruning->inventory.holdings);
    free(pruning->inventory.claims);
    free(pruning);
}

static int add_holding(struct pruning *pruning, sqlite3_stmt *row, struct error *err)
{
    struct inventory *inventory = &pruning->inventory;
    struct holding *holdings = array_grow(inventory->holdings, &pruning->holding_capacity,
                                          inventory->holding_count + 1, sizeof *holdings);
    if (!holdings)
        return error_no_memory(err);
    inventory->holdings = holdings;
    const char *name = (const char *)sqlite3_column_text(row, 1);
    char *copy = strdup(name ? name : "");
    if (!copy)
        return error_no_memory(err);
    const double packed = sqlite3_column_double(row, 3);
    const double samples = fmax(1, fmax(packed, sqlite3_column_double(row, 2)));
    const double bytes = sqlite3_column_double(row, 4) + (samples - packed) * SAMPLE_STORED_BYTES;
    holdings[inventory->holding_count++] = (struct holding){
        sqlite3_column_int64(row, 0), copy, (int64_t)samples, .bytes = fmax(bytes, 1) / samples};
    return 0;
}

static int compare_id(const void *id, const void *holding)
{
    const int64_t wanted = *(const int64_t *)id, found = ((const struct holding *)holding)->id;
    return (wanted > found) - (wanted < found);
}

static void forget_channel(struct pruning *pruning, int64_t id)
{
    if (pruning->inventory.holding_count == 0)
        return;
    struct holding *holding =
        bsearch(&id, pruning->inventory.holdings, pruning->inventory.holding_count, sizeof *holding,
                compare_id);
    if (holding)
        holding->is_gone = true;
}

/* Samples in segments are left out of the counts, since they take a small part of the store. */
struct pruning *pruning_start(struct store *store, double part, struct error *err)
{
    static const char sql[] =
        "SELECT id, name, count + ifnull(arrived, 0), packed, packed_bytes FROM channel LEFT JOIN "
        "(SELECT channel, count(*) AS arrived FROM arrival GROUP BY channel) ON channel = id "
        "ORDER BY id";
    store->forget_channel = forget_channel;
    const size_t model_count = store->rules ? store->rules->model_count : 0;
    struct pruning *pruning = calloc(1, sizeof *pruning);
    if (pruning)
        pruning->models = calloc(model_count + 1, sizeof *pruning->models);
    if (!pruning || !pruning->models) {
        free(pruning);
        error_no_memory(err);
        return NULL;
    }
    pruning->store = store;
    pruning->part = part;
    pruning->inventory.model_count = model_count;
    sqlite3_stmt *rows = database_statement(&store->reader.db, sql, err);
    int found;
    while ((found = database_step(&store->reader.db, rows, err)) == 1 &&
           add_holding(pruning, rows, err) == 0)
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

bool pruning_is_costly(const struct pruning *pruning)
{
    if (pruning->stage != REMOVING || pruning->removed > 0)
        return false;
    for (size_t i = 0; i < pruning->inventory.claim_count; i++)
        if (pruning->inventory.claims[i].needed.quota > 0)
            return true;
    return false;
}

static int add_claim(struct pruning *pruning, size_t model, struct error *err)
{
    struct inventory *inventory = &pruning->inventory;
    struct claim *claims = array_grow(inventory->claims, &pruning->claim_capacity,
                                      inventory->claim_count + 1, sizeof *claims);
    if (!claims)
        return error_no_memory(err);
    inventory->claims = claims;
    struct holding *holding = &inventory->holdings[pruning->at];
    if (holding->claim_count++ == 0)
        holding->first_claim = inventory->claim_count;
    claims[inventory->claim_count++] = (struct claim){.model = model, .holding = pruning->at};
    return 0;
}

static int64_t ahead_of(const struct store_model *model, const char *channel)
{
    for (size_t i = 0; i < model->spec->need_count; i++)
        if (model->ahead[i] > 0 && name_equal(model->spec->needs[i].name, channel))
            return model->ahead[i];
    return 0;
}

/* Finds what each model needs of the holding at hand. While counting, that makes its claims. */
static int enter_holding(struct pruning *pruning, struct error *err)
{
    if (pruning->has_entered)
        return 0;
    const struct holding *holding = &pruning->inventory.holdings[pruning->at];
    const struct sample_source source = store_reader_source(&pruning->store->reader);
    for (size_t i = 0; i < pruning->inventory.model_count; i++) {
        struct model_state *model = &pruning->models[i];
        spans_free(&model->retained);
        const struct store_model *rules = &pruning->store->rules->models[i];
        if (retention_add(&model->retained, holding->name, ahead_of(rules, holding->name),
                          model->learned ? model->learned : rules->spec, &model->labels, &source,
                          err))
            return -1;
        if (pruning->stage == COUNTING && model->retained.count > 0 && add_claim(pruning, i, err))
            return -1;
    }
    pruning->has_entered = true;
    pruning->from = INT64_MIN;
    return 0;
}

static void move_on(struct pruning *pruning)
{
    pruning->has_entered = false;
    pruning->at++;
}

/* Reads at least one sample, if there is any, and takes them off the budget. */
static int read_chunk(struct pruning *pruning, int64_t channel, size_t most, int64_t *budget,
                      struct error *err)
{
    struct chunk *chunk = &pruning->chunk;
    struct cursor cursor;
    struct run run;
    int found = cursor_open(&cursor, &pruning->store->reader, channel,
                            (struct span){pruning->from, INT64_MAX}, false, err);
    chunk->count = 0;
    pruning->from = INT64_MAX;
    while (found >= 0 && pruning->from == INT64_MAX &&
           (found = cursor_next(&cursor, &run, err)) == 1) {
        /* A block is taken whole if it can be, since removing a part of it writes the rest anew. */
        size_t taken = chunk->count > 0 && *budget <= 0 ? 0 : run.count;
        if (taken > most - chunk->count)
            taken = most - chunk->count;
        for (size_t i = 0; i < taken; i++)
            chunk->times[chunk->count++] = run.samples[i].time;
        *budget -= (int64_t)((double)taken * fmax(run.bytes, LEAST_COST));
        if (taken < run.count)
            pruning->from = run.samples[taken].time;
    }
    cursor_close(&cursor);
    chunk->times[chunk->count] = pruning->from;
    memset(chunk->fates, LOOSE, chunk->count);
    return found < 0 ? -1 : 0;
}

/* The first span that ends at this time or later. */
static const struct span *span_reaching(const struct spans *spans, int64_t time)
{
    size_t low = 0, high = spans->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (spans->items[middle].to < time)
            low = middle + 1;
        else
            high = middle;
    }
    return spans->items + low;
}

/* Marks what a model needs, of which it gives up the oldest while its quota lasts. It needs the
 * last sample before a span too, since a row may hold on to that. Returns how many it needs. */
static int64_t mark_needed(struct chunk *chunk, const struct spans *retained, int64_t *quota)
{
    if (chunk->count == 0 || retained->count == 0)
        return 0;
    const struct span *span = span_reaching(retained, chunk->times[0]);
    const struct span *end = retained->items + retained->count;
    int64_t needed = 0;
    for (size_t i = 0; i < chunk->count; i++) {
        while (span < end && span->to < chunk->times[i])
            span++;
        if (span == end || span->from > chunk->times[chunk->count])
            break;
        if (span->from > chunk->times[i + 1])
            continue;
        needed++;
        const enum fate fate = *quota > 0 ? GIVEN_UP : KEPT;
        *quota -= fate == GIVEN_UP;
        if (fate > chunk->fates[i])
            chunk->fates[i] = (uint8_t)fate;
    }
    return needed;
}

static int count_holding(struct pruning *pruning, int64_t *budget, struct error *err)
{
    struct holding *holding = &pruning->inventory.holdings[pruning->at];
    struct chunk *chunk = &pruning->chunk;
    const bool is_first = !pruning->has_entered;
    if (enter_holding(pruning, err))
        return -1;
    *budget -= SAMPLE_STORED_BYTES;
    if (holding->claim_count == 0) {
        holding->loose.samples = holding->samples;
        move_on(pruning);
        return 0;
    }
    if (read_chunk(pruning, holding->id, CHUNK_SAMPLES, budget, err))
        return -1;
    for (size_t i = 0; i < holding->claim_count; i++) {
        struct claim *claim = &pruning->inventory.claims[holding->first_claim + i];
        claim->needed.samples +=
            mark_needed(chunk, &pruning->models[claim->model].retained, &claim->needed.quota);
    }
    holding->samples = (is_first ? 0 : holding->samples) + (int64_t)chunk->count;
    for (size_t i = 0; i < chunk->count; i++)
        holding->loose.samples += chunk->fates[i] == LOOSE;
    if (pruning->from == INT64_MAX)
        move_on(pruning);
    return 0;
}

static int64_t quota_left(const struct pruning *pruning, const struct holding *holding)
{
    int64_t left = holding->loose.quota;
    for (size_t i = 0; i < holding->claim_count; i++)
        left += pruning->inventory.claims[holding->first_claim + i].needed.quota;
    return left;
}

/* Lists the chunk's samples that go, as spans. Returns how many samples they are. */
static int64_t doom(struct chunk *chunk, int64_t *loose_quota, size_t *span_count)
{
    int64_t samples = 0;
    bool last_goes = false;
    *span_count = 0;
    for (size_t i = 0; i < chunk->count; i++) {
        const bool is_loose = chunk->fates[i] == LOOSE;
        const bool goes = is_loose ? *loose_quota > 0 : chunk->fates[i] == GIVEN_UP;
        if (goes && !last_goes)
            chunk->doomed[(*span_count)++].from = chunk->times[i];
        if (goes)
            chunk->doomed[*span_count - 1].to = chunk->times[i];
        *loose_quota -= goes && is_loose;
        samples += goes;
        last_goes = goes;
    }
    return samples;
}

static int remove_chunk(struct pruning *pruning, struct erasure *erasure, int64_t *budget,
                        struct error *err)
{
    struct holding *holding = &pruning->inventory.holdings[pruning->at];
    struct chunk *chunk = &pruning->chunk;
    if (enter_holding(pruning, err))
        return -1;
    const bool takes_all = holding->claim_count == 0 && holding->loose.quota < CHUNK_SAMPLES;
    if (read_chunk(pruning, erasure->channel,
                   takes_all ? (size_t)holding->loose.quota : CHUNK_SAMPLES, budget, err))
        return -1;
    for (size_t i = 0; i < holding->claim_count; i++) {
        struct claim *claim = &pruning->inventory.claims[holding->first_claim + i];
        struct model_state *model = &pruning->models[claim->model];
        const bool gives = claim->needed.quota > 0;
        if (mark_needed(chunk, &model->retained, &claim->needed.quota) > 0 && gives)
            model->is_losing |= memchr(chunk->fates, GIVEN_UP, chunk->count) != NULL;
    }
    size_t span_count;
    const int64_t samples = doom(chunk, &holding->loose.quota, &span_count);
    return samples_erase(pruning->store, erasure, chunk->doomed, span_count, samples, budget, err);
}

static bool is_finished(const struct pruning *pruning, const struct holding *holding)
{
    return holding->is_gone || quota_left(pruning, holding) == 0 ||
           (pruning->has_entered && pruning->from == INT64_MAX);
}

static int remove_quota(struct pruning *pruning, struct store_news *news, int64_t *budget,
                        struct error *err)
{
    struct holding *holding = &pruning->inventory.holdings[pruning->at];
    struct erasure erasure = {.channel = holding->id, .is_routine = true};
    while (!is_finished(pruning, holding) && *budget > 0) {
        if (remove_chunk(pruning, &erasure, budget, err))
            return -1;
    }
    if (is_finished(pruning, holding))
        move_on(pruning);
    if (erasure.count == 0)
        return 0;
    pruning->removed += erasure.count;
    news->erasures[news->erasure_count] = erasure;
    return samples_find_ends(pruning->store, &news->erasures[news->erasure_count++], err);
}

/* Labels that are yet to come must not take the places of the window's rows. */
static struct window_size window_with_future(const struct store_model *model)
{
    const struct feature_spec *spec = model->spec;
    int64_t ahead = 0;
    for (size_t i = 0; i < spec->need_count; i++)
        if (spec->needs[i].source->role == SOURCE_TARGET && model->ahead[i] > ahead)
            ahead = model->ahead[i];
    return (struct window_size){.rows = window_rows(&model->window, spec->step) +
                                        (size_t)(ahead / spec->step)};
}

/* A monitor's window ends where its version's does, so that a long alarm does not crowd out the
 * quiet rows. A version that cannot be read leaves both results as they were. */
static int read_learned(struct store_reader *reader, const char *name, struct feature_spec **spec,
                        int64_t *until, struct error *err)
{
    struct deployment deployment;
    struct stored_model stored = {0};
    if (store_read_deployment(reader, name, &deployment, err) ||
        store_read_model(reader, name, deployment.serving, &stored, err) < 0)
        return -1;
    struct model_bundle *bundle =
        stored.file ? model_bundle_load(stored.file, stored.size, err) : NULL;
    if (bundle && bundle->monitor) {
        *spec = feature_spec_copy(bundle->spec, err);
        *until = bundle->stats->through;
    }
    model_bundle_free(bundle);
    stored_model_free(&stored);
    return 0;
}

static int find_labels(struct pruning *pruning, struct error *err)
{
    const size_t index = pruning->at++;
    if (index < pruning->inventory.model_count) {
        const struct store_model *model = &pruning->store->rules->models[index];
        struct model_state *state = &pruning->models[index];
        struct store_reader *reader = &pruning->store->reader;
        int64_t until = INT64_MAX;
        if (model->spec->is_monitor &&
            read_learned(reader, model->name, &state->learned, &until, err))
            return -1;
        const struct sample_source source = store_reader_source(reader);
        const struct window_size window = window_with_future(model);
        return retention_find_labels(&state->labels, state->learned ? state->learned : model->spec,
                                     &window, until, &source, err);
    }
    pruning->stage = COUNTING;
    pruning->at = 0;
    return 0;
}

static int count(struct pruning *pruning, struct error *err)
{
    for (int64_t budget = COUNTING_BYTES; pruning->at < pruning->inventory.holding_count;) {
        if (budget <= 0)
            return 0;
        if (count_holding(pruning, &budget, err))
            return -1;
    }
    pruning->stage = REMOVING;
    pruning->at = 0;
    return quotas_set(&pruning->inventory, pruning->part, err);
}

static int name_losing_models(struct pruning *pruning, struct store_news *news, struct error *err)
{
    news->losing_models = calloc(pruning->inventory.model_count + 1, sizeof(char *));
    if (!news->losing_models)
        return error_no_memory(err);
    for (size_t i = 0; i < pruning->inventory.model_count; i++) {
        if (!pruning->models[i].is_losing)
            continue;
        char *name = strdup(pruning->store->rules->models[i].name);
        if (!name)
            return error_no_memory(err);
        news->losing_models[news->losing_count++] = name;
    }
    return 0;
}

int pruning_step(struct pruning *pruning, int64_t budget, struct store_news *news,
                 struct error *err)
{
    if (pruning->stage == FINDING_LABELS)
        return find_labels(pruning, err) ? -1 : 1;
    if (pruning->stage == COUNTING)
        return count(pruning, err) ? -1 : 1;
    while (pruning->at < pruning->inventory.holding_count) {
        if (budget <= 0 || news->erasure_count == ARRAY_LENGTH(news->erasures))
            return 1;
        if (remove_quota(pruning, news, &budget, err))
            return -1;
    }
    return name_losing_models(pruning, news, err);
}
