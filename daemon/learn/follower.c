#include "learn/follower.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/times.h"
#include "learn/score.h"
#include "rows/cells.h"

#define SEED_ROWS 64
#define MOST_DYNAMIC_ROWS 500 /* At once: commits wait while each is integrated. */
#define CHECKPOINT_ROWS 256   /* So a late label costs at most this many rows of work. */

/* Of a flood of labels, such as an import, only the newest are followed. */
static const struct window_size most_at_once = {.rows = 5000, .bytes = (size_t)16 << 20};

struct follower {
    const struct learned *serving;
    const struct learned *rival; /* The predecessor, if it reads the same rows. */
    size_t size;                 /* Of a monitor. */
    struct monitor *checkpoint;
    struct outlook outlook;
    size_t rows_since_checkpoint; /* Up to outlook.before. */
    int64_t newest_taken;
    int64_t announced[CHECKPOINT_ROWS + 1]; /* A ring of the times of the newest anomalies. */
    size_t announced_count;
    double *labels, *present; /* [targets] each, of the row at hand. */
};

static struct follower *create(struct follower_models models, struct error *err)
{
    struct follower *follower = calloc(1, sizeof *follower);
    if (!follower) {
        error_no_memory(err);
        return NULL;
    }
    follower->serving = models.serving;
    if (models.predecessor && row_recipe_equal(models.predecessor->rows, models.serving->rows))
        follower->rival = models.predecessor;
    follower->size = monitor_size(models.serving);
    follower->checkpoint = malloc(follower->size);
    follower->outlook = (struct outlook){malloc(follower->size), malloc(follower->size)};
    follower->labels = calloc(models.serving->card->target_count, sizeof(double));
    follower->present = calloc(models.serving->card->target_count, sizeof(double));
    if (follower->checkpoint && follower->outlook.after && follower->outlook.before &&
        follower->labels && follower->present)
        return follower;
    follower_free(follower);
    error_no_memory(err);
    return NULL;
}

void follower_free(struct follower *follower)
{
    if (!follower)
        return;
    free(follower->checkpoint);
    free(follower->outlook.after);
    free(follower->outlook.before);
    free(follower->labels);
    free(follower->present);
    free(follower);
}

static void rewind_to_checkpoint(struct follower *follower)
{
    memcpy(follower->outlook.before, follower->checkpoint, follower->size);
    memcpy(follower->outlook.after, follower->checkpoint, follower->size);
    follower->rows_since_checkpoint = 0;
}

/* A version whose members started afresh may err quite differently from the one before. */
static bool carries_on(const struct learned *serving, const struct follower *previous)
{
    return previous && serving->card->rounds > 1 &&
           serving->card->coverage == previous->serving->card->coverage &&
           row_recipe_equal(serving->rows, previous->serving->rows);
}

static int seed(struct follower *follower, const struct sample_source *source, int64_t now,
                struct error *err)
{
    const struct learned *serving = follower->serving;
    struct window rows;
    if (window_build(&rows, serving->rows, &(struct window_size){.rows = SEED_ROWS}, source, now,
                     err))
        return -1;
    double *errors = score_errors(serving->model, &rows, err);
    const int result = errors ? 0 : -1;
    if (errors)
        monitor_hand_over(follower->checkpoint, serving, &rows, errors);
    rewind_to_checkpoint(follower);
    follower->newest_taken = follower->checkpoint->through;
    free(errors);
    window_free(&rows);
    return result;
}

struct follower *follower_start(struct follower_models models, const struct follower *previous,
                                const struct sample_source *source, int64_t now, struct error *err)
{
    struct follower *follower = create(models, err);
    if (!follower)
        return NULL;
    if (carries_on(models.serving, previous))
        memcpy(follower->checkpoint, previous->outlook.after, follower->size);
    else
        monitor_init(follower->checkpoint, models.serving);
    const bool duels_on = follower->rival && previous && follower_is_in_doubt(previous) &&
                          row_recipe_equal(models.serving->rows, previous->serving->rows);
    for (size_t t = 0; t < models.serving->card->target_count; t++)
        follower->checkpoint->targets[t].duel =
            duels_on ? previous->outlook.after->targets[t].duel : (struct duel){0};
    if (seed(follower, source, now, err) == 0)
        return follower;
    follower_free(follower);
    return NULL;
}

struct follower *follower_resume(struct follower_models models, const void *checkpoint, size_t size,
                                 const struct sample_source *source, int64_t now, struct error *err)
{
    const uint64_t format = MONITOR_FORMAT;
    if (size != monitor_size(models.serving) || memcmp(checkpoint, &format, sizeof format) != 0)
        return follower_start(models, NULL, source, now, err);
    struct follower *follower = create(models, err);
    if (!follower)
        return NULL;
    memcpy(follower->checkpoint, checkpoint, size);
    rewind_to_checkpoint(follower);
    follower->newest_taken = follower->checkpoint->through;
    if (follower_follow(follower, source, now, FOLLOWER_NO_CHANGE, NULL, err) == 0)
        return follower;
    follower_free(follower);
    return NULL;
}

/* The newest rows, with each side's errors on them. */
struct news {
    struct window rows;
    double *errors, *rival_errors;
};

static int read_targets(struct follower *follower, const struct window *rows, size_t row,
                        const struct sample_source *source, struct error *err)
{
    const struct row_recipe *recipe = follower->serving->rows;
    for (size_t t = 0; t < recipe->target_count; t++) {
        struct cell cell = {0};
        if (recipe->horizon > 0 &&
            cells_read(&cell, &rows->times[row], 1, &recipe->targets[t], recipe->step, source, err))
            return -1;
        follower->labels[t] = score_label(rows, row, t);
        follower->present[t] = cell_label(&cell, &recipe->targets[t]);
    }
    return 0;
}

/* Returns 1 if an input that had a reading one step earlier has none yet at `time`, or 0, or -1. */
static int awaits_input(const struct row_recipe *recipe, int64_t time,
                        const struct sample_source *source, struct error *err)
{
    const int64_t moments[] = {time, time_add(time, -recipe->step)};
    for (size_t i = 0; i < recipe->input_count; i++) {
        struct cell cells[2];
        if (cells_read(cells, moments, 2, &recipe->inputs[i], recipe->step, source, err))
            return -1;
        if (cells[0].count == 0 && cells[1].count > 0)
            return 1;
    }
    return 0;
}

static bool was_announced(const struct follower *follower, int64_t time)
{
    for (size_t i = 0; i < follower->announced_count && i < ARRAY_LENGTH(follower->announced); i++)
        if (follower->announced[i] == time)
            return true;
    return false;
}

/* Passes on those of a row's findings that are news. Rows are taken again after a late label. */
static void announce(struct follower *follower, int64_t time, json_t *found, bool may_be_anomaly,
                     json_t *events)
{
    const bool is_new_anomaly = may_be_anomaly && !was_announced(follower, time);
    bool has_anomaly = false;
    for (size_t i = 0; i < json_array_size(found); i++) {
        json_t *event = json_array_get(found, i);
        const bool is_drift = monitor_event_is_drift(event);
        has_anomaly |= !is_drift;
        if (events && (is_drift ? time > follower->newest_taken : is_new_anomaly))
            json_array_append(events, event);
    }
    if (has_anomaly && is_new_anomaly)
        follower->announced[follower->announced_count++ % ARRAY_LENGTH(follower->announced)] = time;
}

static int take_row(struct follower *follower, const struct news *news, size_t index,
                    const struct sample_source *source, json_t *events, struct error *err)
{
    const struct learned *serving = follower->serving;
    const size_t first = index * serving->card->target_count;
    if (read_targets(follower, &news->rows, index, source, err))
        return -1;
    const struct monitor_row row = {
        .time = time_add(news->rows.times[index], serving->rows->horizon),
        .labels = follower->labels,
        .errors = news->errors + first,
        .rival_errors = news->rival_errors ? news->rival_errors + first : NULL,
        .present = follower->present,
    };
    json_t *found = json_array();
    monitor_add(follower->outlook.after, serving, follower->rival, &row, found);
    /* A label that has overtaken its inputs has been compared with the step before. */
    const int awaits = json_array_size(found) > 0 && index == news->rows.count - 1
                           ? awaits_input(serving->rows, news->rows.times[index], source, err)
                           : 0;
    announce(follower, row.time, found, awaits == 0, events);
    json_decref(found);
    if (row.time > follower->newest_taken)
        follower->newest_taken = row.time;
    return awaits < 0 ? -1 : 0;
}

/* The newest row is taken again by the next call, in case its label has changed by then. */
static int take_news(struct follower *follower, const struct news *news,
                     const struct sample_source *source, json_t *events, struct error *err)
{
    struct outlook *outlook = &follower->outlook;
    memcpy(outlook->after, outlook->before, follower->size);
    for (size_t row = 0; row < news->rows.count; row++) {
        if (row > 0 && ++follower->rows_since_checkpoint == CHECKPOINT_ROWS) {
            memcpy(follower->checkpoint, outlook->after, follower->size);
            follower->rows_since_checkpoint = 0;
        }
        if (row == news->rows.count - 1)
            memcpy(outlook->before, outlook->after, follower->size);
        if (take_row(follower, news, row, source, events, err))
            return -1;
    }
    return 0;
}

int follower_follow(struct follower *follower, const struct sample_source *source, int64_t now,
                    int64_t changed, json_t *events, struct error *err)
{
    if (follower->outlook.after->through > time_add(now, follower->serving->rows->step)) {
        /* It has followed labels by a clock that was far ahead, and would ignore all true ones. */
        monitor_init(follower->checkpoint, follower->serving);
        if (seed(follower, source, now, err))
            return -1;
    }
    if (changed <= follower->outlook.before->through)
        rewind_to_checkpoint(follower);
    struct news news = {0};
    struct window_size size = most_at_once;
    if (follower->serving->rows->is_dynamic)
        size.rows = MOST_DYNAMIC_ROWS;
    if (window_build_after(&news.rows, follower->serving->rows, &size, source,
                           follower->outlook.before->through, now, err))
        return -1;
    news.errors = score_errors(follower->serving->model, &news.rows, err);
    if (follower->rival)
        news.rival_errors = score_errors(follower->rival->model, &news.rows, err);
    const bool scored = news.errors && (news.rival_errors || !follower->rival);
    const int result = scored ? take_news(follower, &news, source, events, err) : -1;
    free(news.errors);
    free(news.rival_errors);
    window_free(&news.rows);
    return result;
}

const struct outlook *follower_outlook(const struct follower *follower)
{
    return &follower->outlook;
}

const struct monitor *follower_checkpoint(const struct follower *follower)
{
    return follower->checkpoint;
}

bool follower_calls_for_rollback(const struct follower *follower, struct verdict *verdict)
{
    for (size_t t = 0; follower->rival && t < follower->rival->card->target_count; t++) {
        const struct duel *duel = &follower->outlook.after->targets[t].duel;
        if (duel_calls_for_rollback(duel, &follower->rival->card->targets[t])) {
            *verdict = verdict_of_rollback(duel, follower->serving->rows, t);
            return true;
        }
    }
    return false;
}

bool follower_is_in_doubt(const struct follower *follower)
{
    for (size_t t = 0; follower->rival && t < follower->rival->card->target_count; t++)
        if (duel_is_in_doubt(&follower->outlook.after->targets[t].duel,
                             &follower->rival->card->targets[t]))
            return true;
    return false;
}
