/* Works back from the newest label, a batch at a time: the steps in which the first target has a
 * reading are the only candidates for rows, so time without labels costs nothing. */
#include "rows/window.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "rows/batch.h"

#define SMALLEST_BATCH 16
#define LARGEST_BATCH 4096
#define VALUES_IN_A_BATCH (1 << 18)

/* Rows left out, up to which each is looked at and counted. */
#define COUNTED_LOSSES 20000

struct builder {
    const struct row_recipe *recipe;
    const struct sample_source *source;
    struct window *window; /* Newest first until the end. */
    size_t room;           /* Rows that the window's arrays hold. */
    size_t wanted, fitting;
    int64_t span;

    /* Labels at moments in (oldest, newest] are still to be looked at. */
    int64_t oldest, newest;

    struct batch batch;
    size_t batch_capacity;
    int64_t *label_moments; /* [2 * batch_capacity] */
    double *labels;         /* [batch_capacity][outputs] */
    size_t *lost;           /* Rows by cause: each part's feature, and then each target's label. */
};

/* Gathers the ends of the steps in which one name of the first target has readings. */
struct label_search {
    const struct row_channel *target;
    int64_t step, delay;
    int64_t *moments;
    size_t count, wanted;
    size_t repeats; /* Samples met in the step that was found last. */
};

static bool note_label(void *context, const struct sample *sample)
{
    struct label_search *search = context;
    const int64_t moment = time_step_end(sample->time + search->delay, search->step);
    if (search->count > 0 && moment == search->moments[search->count - 1])
        return ++search->repeats < CELLS_SKIPS_WORTH_A_SCAN;
    if (isnan(cell_value_of(search->target, sample)))
        return true;
    search->moments[search->count++] = moment;
    search->repeats = 0;
    return search->count < search->wanted;
}

static int search_name(const struct builder *builder, struct label_search *search, const char *name,
                       struct error *err)
{
    const struct sample_source *source = builder->source;
    const int64_t after = time_add(builder->oldest, -search->delay);
    for (int64_t until = builder->newest;;) {
        search->repeats = 0;
        if (source->scan(source->context, name, after, time_add(until, -search->delay), note_label,
                         search, err) < 0)
            return -1;
        if (search->repeats < CELLS_SKIPS_WORTH_A_SCAN)
            return 0;
        until = time_add(search->moments[search->count - 1], -search->step);
    }
}

/* Makes the batch the newest `wanted` candidates that are left, or fewer at the end. */
static int find_candidates(struct builder *builder, size_t wanted, struct error *err)
{
    const struct row_recipe *recipe = builder->recipe;
    const struct row_channel *target = &recipe->targets[0];
    size_t count = 0;
    for (size_t i = 0; i < row_channel_names(target); i++) {
        struct label_search search = {.target = target,
                                      .step = recipe->step,
                                      .delay = row_channel_delay(target, recipe->step),
                                      .moments = builder->label_moments + count,
                                      .wanted = wanted};
        if (search_name(builder, &search, row_channel_name(target, i), err) < 0)
            return -1;
        count = batch_sort_times(builder->label_moments, count + search.count);
        count = count < wanted ? count : wanted;
    }
    builder->batch.count = count;
    for (size_t row = 0; row < count; row++)
        builder->batch.times[row] = time_add(builder->label_moments[row], -recipe->horizon);
    return 0;
}

/* A missing label is the first cause of a row's loss, so it replaces any that the batch found. */
static int read_labels(struct builder *builder, struct error *err)
{
    const struct row_recipe *recipe = builder->recipe;
    struct batch *batch = &builder->batch;
    for (size_t i = recipe->target_count; i-- > 0;) {
        const struct row_channel *target = &recipe->targets[i];
        if (cells_read(batch->cells, builder->label_moments, batch->count, target, recipe->step,
                       builder->source, err) < 0)
            return -1;
        for (size_t row = 0; row < batch->count; row++) {
            double *label = builder->labels + row * builder->window->outputs + i;
            if (batch->cells[row].count == 0 ||
                !cell_write(&batch->cells[row], builder->label_moments[row], target, 1U << ROW_MEAN,
                            label))
                batch->lacks[row] = row_recipe_parts(recipe) + i;
        }
    }
    return 0;
}

static int make_room(struct builder *builder, struct error *err)
{
    struct window *window = builder->window;
    size_t room = builder->room ? 2 * builder->room : SMALLEST_BATCH;
    room = room < builder->wanted ? room : builder->wanted;
    room = room < builder->fitting ? room : builder->fitting;

    double *features = reallocarray(window->features, room, window->inputs * sizeof *features);
    window->features = features ? features : window->features;
    double *labels = reallocarray(window->labels, room, window->outputs * sizeof *labels);
    window->labels = labels ? labels : window->labels;
    int64_t *times = reallocarray(window->times, room, sizeof *times);
    window->times = times ? times : window->times;
    if (!features || !labels || !times)
        return error_no_memory(err);
    builder->room = room;
    return 0;
}

static int take_row(struct builder *builder, size_t row, struct error *err)
{
    struct window *window = builder->window;
    if (window->count == builder->fitting) {
        window->capped = true;
        return 0;
    }
    if (window->count == builder->room && make_room(builder, err) < 0)
        return -1;
    memcpy(window->features + window->count * window->inputs,
           builder->batch.features + row * window->inputs, window->inputs * sizeof(double));
    memcpy(window->labels + window->count * window->outputs,
           builder->labels + row * window->outputs, window->outputs * sizeof(double));
    window->times[window->count++] = builder->batch.times[row];
    return 0;
}

static bool is_done(const struct builder *builder)
{
    return builder->window->count == builder->wanted || builder->window->capped ||
           builder->newest <= builder->oldest;
}

/* The span starts at the newest label that makes a row, so that a stray one with a wrong date does
 * not empty the window. */
static void place_span(struct builder *builder, int64_t newest_label)
{
    const int64_t step = builder->recipe->step;
    const int64_t oldest = time_add(newest_label, -time_step_end(builder->span, step));
    if (builder->span > 0 && oldest > builder->oldest)
        builder->oldest = oldest;
}

static int take_batch(struct builder *builder, struct error *err)
{
    const struct batch *batch = &builder->batch;
    for (size_t row = 0; row < batch->count; row++) {
        builder->newest = builder->label_moments[row];
        if (is_done(builder))
            return 0;
        if (batch->lacks[row] != BATCH_COMPLETE) {
            builder->lost[batch->lacks[row]]++;
            builder->window->left_out++;
            continue;
        }
        if (builder->window->count == 0)
            place_span(builder, builder->newest);
        if (take_row(builder, row, err) < 0)
            return -1;
    }
    builder->newest = time_add(builder->newest, -builder->recipe->step);
    return 0;
}

/* Moves on to the newest label for which `channel`, read `back` before it, may have a value. */
static int skip_silence_of(struct builder *builder, const struct row_channel *channel, int64_t back,
                           int64_t reach, struct error *err)
{
    const int64_t step = builder->recipe->step;
    struct cell newest;
    if (cell_read_newest(&newest, time_add(builder->newest, -back), channel, step, builder->source,
                         err) < 0)
        return -1;
    if (!newest.has_last) {
        builder->newest = builder->oldest;
        return 0;
    }
    const int64_t limit = time_add(time_add(newest.last_time, reach), back);
    if (limit < builder->newest)
        builder->newest = time_add(limit, -time_phase(limit, step));
    return 0;
}

/* Without this, a sensor added yesterday would make each round walk through years of labels. */
static int skip_silence(struct builder *builder, struct error *err)
{
    const struct row_recipe *recipe = builder->recipe;
    for (size_t i = 0; i < row_recipe_parts(recipe) && !is_done(builder); i++) {
        const struct row_part part = row_recipe_part(recipe, i);
        if (part.is_target && skip_silence_of(builder, part.channel, 0, recipe->step, err) < 0)
            return -1;
        const int64_t reach = recipe->is_dynamic && part.is_target
                                  ? (int64_t)part.lags->count * recipe->step
                                  : row_channel_reach(part.channel, recipe->step);
        if (part.lags->count > 0 &&
            skip_silence_of(builder, part.channel,
                            recipe->horizon + part.lags->items[0] * recipe->step, reach, err) < 0)
            return -1;
    }
    return 0;
}

static size_t clamp(size_t value, size_t low, size_t high)
{
    return value < low ? low : value > high ? high : value;
}

/* Batches start small, and grow while they yield rows: where a span ends is not known at first. */
static int gather_rows(struct builder *builder, struct error *err)
{
    const struct window *window = builder->window;
    struct batch *batch = &builder->batch;
    for (size_t size = SMALLEST_BATCH; !is_done(builder);) {
        if (find_candidates(builder, size, err) < 0)
            return -1;
        if (batch->count == 0)
            break;
        if (batch_read(batch, builder->source, NULL, err) < 0 || read_labels(builder, err) < 0 ||
            take_batch(builder, err) < 0)
            return -1;
        const bool skips =
            window->left_out > COUNTED_LOSSES && batch->lacks[batch->count - 1] != BATCH_COMPLETE;
        if (skips && skip_silence(builder, err) < 0)
            return -1;
        size = skips ? 0 : clamp(builder->wanted - window->count, 0, 4 * size);
        size = clamp(size, SMALLEST_BATCH, builder->batch_capacity);
    }
    return 0;
}

static void reverse_rows(void *rows, size_t count, size_t row_size)
{
    for (size_t row = 0; row < count / 2; row++) {
        unsigned char *a = (unsigned char *)rows + row * row_size;
        unsigned char *b = (unsigned char *)rows + (count - 1 - row) * row_size;
        for (size_t i = 0; i < row_size; i++) {
            const unsigned char byte = a[i];
            a[i] = b[i];
            b[i] = byte;
        }
    }
}

static void finish(const struct builder *builder)
{
    struct window *window = builder->window;
    reverse_rows(window->features, window->count, window->inputs * sizeof(double));
    reverse_rows(window->labels, window->count, window->outputs * sizeof(double));
    reverse_rows(window->times, window->count, sizeof(int64_t));

    const struct row_recipe *recipe = builder->recipe;
    const size_t parts = row_recipe_parts(recipe);
    for (size_t cause = 0; cause < parts + recipe->target_count; cause++) {
        const bool label = cause >= parts;
        const struct row_channel *channel =
            label ? &recipe->targets[cause - parts] : row_recipe_part(recipe, cause).channel;
        if (builder->lost[cause] > 0)
            window->losses[window->loss_count++] =
                (struct window_loss){channel->name, label, builder->lost[cause]};
    }
}

static int allocate(struct builder *builder, struct error *err)
{
    struct window *window = builder->window;
    const size_t causes = row_recipe_parts(builder->recipe) + builder->recipe->target_count;
    const uint64_t steps =
        ((uint64_t)builder->newest - (uint64_t)builder->oldest) / (uint64_t)builder->recipe->step;
    const size_t capacity = clamp(VALUES_IN_A_BATCH / (window->inputs + window->outputs),
                                  SMALLEST_BATCH, clamp(steps, SMALLEST_BATCH, LARGEST_BATCH));
    builder->batch_capacity = capacity;
    builder->label_moments = calloc(2 * capacity, sizeof *builder->label_moments);
    builder->labels = calloc(capacity * window->outputs, sizeof *builder->labels);
    builder->lost = calloc(causes, sizeof *builder->lost);
    window->losses = calloc(causes, sizeof *window->losses);
    if (!builder->label_moments || !builder->labels || !builder->lost || !window->losses)
        return error_no_memory(err);
    return batch_init(&builder->batch, builder->recipe, capacity, err);
}

int window_build(struct window *window, const struct row_recipe *recipe,
                 const struct window_size *size, const struct sample_source *source, int64_t now,
                 struct error *err)
{
    return window_build_after(window, recipe, size, source, INT64_MIN, now, err);
}

int window_build_after(struct window *window, const struct row_recipe *recipe,
                       const struct window_size *size, const struct sample_source *source,
                       int64_t after, int64_t now, struct error *err)
{
    *window = (struct window){.inputs = row_recipe_features(recipe),
                              .outputs = row_recipe_labels(recipe),
                              .classes = row_recipe_classifies(recipe)};
    const size_t row_bytes = (window->inputs + window->outputs) * sizeof(double) + sizeof(int64_t);
    struct builder builder = {.recipe = recipe,
                              .source = source,
                              .window = window,
                              .wanted = size->rows ? size->rows : SIZE_MAX,
                              .fitting = size->bytes ? size->bytes / row_bytes : SIZE_MAX,
                              .span = size->span,
                              .oldest = after,
                              .newest = time_add(now, -time_phase(now, recipe->step))};
    int result = allocate(&builder, err) < 0 ? -1 : gather_rows(&builder, err);
    if (result == 0)
        finish(&builder);
    if (result == 0 && size->has_series)
        result = series_read(&window->series, recipe, window->times, window->count, source, err);
    if (result < 0)
        window_free(window);
    batch_free(&builder.batch);
    free(builder.label_moments);
    free(builder.labels);
    free(builder.lost);
    return result;
}

struct window window_slice(const struct window *window, size_t first, size_t count)
{
    return (struct window){.count = count,
                           .inputs = window->inputs,
                           .outputs = window->outputs,
                           .features = window->features + first * window->inputs,
                           .labels = window->labels + first * window->outputs,
                           .times = window->times + first,
                           .classes = window->classes};
}

void window_free(struct window *window)
{
    free(window->features);
    free(window->labels);
    free(window->times);
    free(window->losses);
    series_free(&window->series);
    *window = (struct window){0};
}
