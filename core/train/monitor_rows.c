#include "train/monitor_rows.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "features/marked_rows.h"
#include "train/cholesky.h"
#include "train/ridge_table.h"

#define MOST_VALUES 4000000 /* Each takes 20 bytes. */

/* A channel is learned if it has this many values, or one in half of the rows. */
#define ENOUGH_VALUES 200

/* It serves as a neighbour only if it has a value in this share of all rows, and of the newest
 * tenth. A row that lacks one teaches none of its readers. */
#define STEADY_SHARE 0.9

#define CORRELATED_ROWS 1000
#define CORRELATION_RIDGE 0.03

/* The scale of a channel that has never moved, as a part of its value. */
#define CONSTANT_SCALE 0.05

void monitor_rows_free(struct monitor_rows *rows)
{
    monitor_table_free(&rows->table);
    free(rows->is_vouched);
    free(rows->now);
}

static bool covers(int64_t from, int64_t to, int64_t time, int64_t step)
{
    return from <= time && time_add(time, -step) < to;
}

static bool is_alarmed(const struct monitor_task *task, int64_t time)
{
    for (size_t i = 0; i < task->alarm_count; i++)
        if (task->alarms[i].from <= time && time <= task->alarms[i].to)
            return true;
    return false;
}

static void blank_channel(const struct feature_spec *spec, const char *channel, double *values)
{
    for (const struct channel_need *need = spec->needs;
         need != ARRAY_END(spec->needs, spec->need_count); need++)
        for (size_t i = 0; name_equal(need->name, channel) && i < need->source->count; i++)
            values[need->source->first + i] = NAN;
}

/* Returns whether the row stays. */
static bool apply_marks(struct monitor_rows *rows, const struct monitor_task *task,
                        const struct mark_list *marks, size_t row)
{
    const int64_t time = rows->table.times[row];
    int64_t normal = 0;
    for (const struct mark *mark = marks->items; mark != ARRAY_END(marks->items, marks->count);
         mark++) {
        if (!covers(mark->from, mark->to, time, task->spec->step) ||
            !mark_concerns(mark, task->source->model, task->spec))
            continue;
        if (!mark_excludes_rows(mark)) {
            normal = mark->number >= normal ? mark->number + (mark->number == 0) : normal;
        } else if (mark->channel) {
            blank_channel(task->spec, mark->channel, rows->table.values + row * rows->table.width);
        } else {
            rows->marked++;
            return false;
        }
    }
    if (!is_alarmed(task, time))
        return true;
    rows->alarmed += normal == 0;
    rows->is_vouched[rows->count] = normal > 0;
    rows->newest_mark = normal > rows->newest_mark ? normal : rows->newest_mark;
    return normal > 0;
}

static int keep_quiet_rows(struct monitor_rows *rows, const struct monitor_task *task,
                           struct error *err)
{
    const struct sample_source *source = task->source;
    struct monitor_table *table = &rows->table;
    struct mark_list marks = {0};
    rows->is_vouched = calloc(table->count + 1, sizeof *rows->is_vouched);
    int result = rows->is_vouched ? 0 : error_no_memory(err);
    if (result == 0 && source->list_marks && table->count > 0)
        result = source->list_marks(source->context, time_add(table->times[0], -task->spec->step),
                                    task->until, &marks, err);
    for (size_t row = 0; rows->is_vouched && result == 0 && row < table->count; row++) {
        if (!apply_marks(rows, task, &marks, row))
            continue;
        for (size_t i = 0; i < table->width; i++)
            table->values[rows->count * table->width + i] = table->values[row * table->width + i];
        table->times[rows->count++] = table->times[row];
    }
    table->count = rows->count;
    mark_list_free(&marks);
    return result;
}

/* The window ends where an open alarm began, or a fault that lasts would crowd out every quiet row.
 * A mark of the kind `normal` may reach past that. */
static int find_end(const struct monitor_task *task, int64_t *end, struct error *err)
{
    const struct sample_source *source = task->source;
    const int64_t until =
        task->until < task->config->baseline.to ? task->until : task->config->baseline.to;
    *end = until;
    for (size_t i = 0; i < task->alarm_count; i++)
        if (task->alarms[i].to >= until && task->alarms[i].from <= *end)
            *end = time_add(task->alarms[i].from, -1);
    struct mark_list marks = {0};
    const int result = *end < until && source->list_marks
                           ? source->list_marks(source->context, *end, until, &marks, err)
                           : 0;
    for (const struct mark *mark = marks.items; mark != ARRAY_END(marks.items, marks.count); mark++)
        if (!mark_excludes_rows(mark) && mark_concerns(mark, source->model, task->spec) &&
            mark->to > *end)
            *end = mark->to < until ? mark->to : until;
    mark_list_free(&marks);
    *end = time_step_ended(*end, task->spec->step);
    return result;
}

/* Rows of ended alarms and marks do not count towards the window, as far as memory allows. */
static size_t steps_left_out(const struct monitor_task *task, int64_t end, size_t wanted)
{
    double steps = 0;
    for (size_t i = 0; i < task->alarm_count; i++)
        if (task->alarms[i].to <= end)
            steps += ((double)task->alarms[i].to - (double)task->alarms[i].from) /
                     (double)task->spec->step;
    return (size_t)fmin(fmax(steps, 0), 10 * (double)wanted);
}

/* Of a window that is a duration, drops the rows that lie further back from the newest. */
static void trim(struct monitor_rows *rows, const struct monitor_task *task, size_t wanted)
{
    struct monitor_table *table = &rows->table;
    size_t first = rows->count > wanted ? rows->count - wanted : 0;
    while (task->window->span > 0 && first < rows->count &&
           time_add(table->times[rows->count - 1], -table->times[first]) >= task->window->span)
        first++;
    table->count = rows->count -= first;
    for (size_t row = 0; row < rows->count; row++) {
        for (size_t i = 0; i < table->width; i++)
            table->values[row * table->width + i] = table->values[(first + row) * table->width + i];
        table->times[row] = table->times[first + row];
        rows->is_vouched[row] = rows->is_vouched[first + row];
    }
}

int monitor_rows_read(struct monitor_rows *rows, const struct monitor_task *task, struct error *err)
{
    const int64_t from = task->config->baseline.from;
    const int64_t after = time_add(task->since > from ? task->since : from, -1);
    const size_t wanted = window_rows(task->window, task->spec->step);
    const size_t fitting = MOST_VALUES / (task->spec->feature_count + 1);
    int64_t end;
    *rows = (struct monitor_rows){0};
    if (find_end(task, &end, err))
        return -1;
    const size_t most = wanted + steps_left_out(task, end, wanted);
    if (monitor_table_read(&rows->table, task->spec, NULL, task->source, after, end,
                           most < fitting ? most : fitting, err))
        return -1;
    rows->capped = rows->table.is_cut && fitting < wanted;
    if (keep_quiet_rows(rows, task, err))
        return -1;
    trim(rows, task, wanted);
    return 0;
}

/* Returns whether the channel is steady. `column` has room for each row. */
static bool scale_channel(const struct monitor_rows *rows, struct monitor_channel *channel,
                          size_t index, double *column)
{
    struct monitor_fit *own = &channel->views[VIEW_STATIC];
    const size_t newest = rows->count / 10 + 1;
    size_t values = 0, new_values = 0;
    for (size_t row = 0; row < rows->count; row++) {
        column[row] = rows->table.values[row * rows->table.width + index];
        values += !isnan(column[row]);
        new_values += !isnan(column[row]) && row + newest >= rows->count;
    }
    channel->is_learned = values >= ENOUGH_VALUES || 2 * values >= rows->count;
    const struct robust_range range = robust_range_of(column, rows->count);
    channel->offset = range.mean;
    channel->scale =
        isinf(range.scale) ? fmax(CONSTANT_SCALE * fabs(range.mean), 1e-9) : range.scale;
    for (size_t row = 0; row < rows->count; row++) {
        const bool has_value = channel->is_learned && !isnan(column[row]);
        const float value = has_value ? robust_range_standardise(&range, column[row]) : NAN;
        rows->now[row * rows->table.width + index] = value;
        own->low = fmin(own->low, value);
        own->high = fmax(own->high, value);
    }
    return (double)values >= STEADY_SHARE * (double)rows->count &&
           (double)new_values >= STEADY_SHARE * (double)newest;
}

/* As evaluate/monitor_scorer.c keeps the past, but a gap holds the value before it. */
static void fill_past(const struct monitor_rows *rows, int64_t step, size_t index)
{
    const size_t width = rows->table.width;
    float past[MONITOR_PAST] = {0}, held = 0;
    for (size_t row = 0; row < rows->count; row++) {
        const size_t at = row * width + index;
        const bool follows =
            row > 0 &&
            time_add(rows->table.times[row], -rows->table.times[row - 1]) / step <= MONITOR_PAST;
        held = isnan(rows->now[at]) ? held : rows->now[at];
        rows->mean[at] = 0;
        for (size_t i = 0; i < MONITOR_PAST; i++)
            rows->mean[at] += (past[i] = follows ? past[i] : held) / MONITOR_PAST;
        rows->last[at] = past[(row + MONITOR_PAST - 1) % MONITOR_PAST];
        past[row % MONITOR_PAST] = held;
    }
}

/* Writes the lower triangle of the channels' correlations. A gap counts as the mean. */
static void correlate(const struct monitor_rows *rows, double *matrix, double *values)
{
    const size_t width = rows->table.width;
    const size_t count = rows->count < CORRELATED_ROWS ? rows->count : CORRELATED_ROWS;
    for (size_t taken = 0; taken < count; taken++) {
        const float *row = rows->now + taken * rows->count / count * width;
        for (size_t i = 0; i < width; i++) {
            values[i] = isnan(row[i]) ? 0 : row[i];
            for (size_t k = 0; k <= i; k++)
                matrix[i * width + k] += values[i] * values[k] / (double)count;
        }
    }
}

/* `weights` are the sizes of its coefficients in a regression on all other channels. Inputs come
 * first, up to half of the places. Places that are left over repeat the first neighbour. */
static void choose_neighbours(struct monitor *monitor, size_t index, const bool *is_steady,
                              double *weights)
{
    size_t *neighbours = monitor->channels[index].neighbours;
    for (size_t i = 0; i < monitor->count; i++)
        weights[i] = is_steady[i] && i != index ? fabs(weights[i]) : -1;
    for (size_t place = 0; place < monitor->width; place++) {
        size_t best = 0;
        for (size_t i = 1; i < monitor->count; i++) {
            const bool input_wins = i >= monitor->first_watched && best < monitor->first_watched &&
                                    weights[best] >= 0 && 2 * place < monitor->width;
            best = weights[i] > weights[best] && !input_wins ? i : best;
        }
        neighbours[place] = weights[best] >= 0 ? best : neighbours[0];
        weights[best] = -1;
    }
}

/* Plain correlation would give a channel twenty neighbours that all say the same. A row of the
 * inverse of the correlations, the precision matrix, tells what each adds to the others. */
static int find_neighbours(const struct monitor_rows *rows, struct monitor *monitor,
                           const bool *is_steady, struct error *err)
{
    const size_t count = monitor->count;
    size_t steady = 0;
    for (size_t i = 0; i < count; i++)
        steady += is_steady[i];
    monitor->width = steady < 2 ? 0 : steady - 1;
    monitor->width = monitor->width < MONITOR_NEIGHBOURS ? monitor->width : MONITOR_NEIGHBOURS;
    double *matrix = calloc((count + 1) * count + 1, sizeof *matrix);
    if (!matrix)
        return error_no_memory(err);
    double *weights = matrix + count * count;
    correlate(rows, matrix, weights);
    cholesky_factorise(matrix, count, CORRELATION_RIDGE);
    for (size_t index = 0; index < count; index++) {
        for (size_t i = 0; i < count; i++)
            weights[i] = i == index;
        cholesky_solve(matrix, count, weights);
        choose_neighbours(monitor, index, is_steady, weights);
    }
    free(matrix);
    return 0;
}

int monitor_rows_prepare(struct monitor_rows *rows, struct monitor *monitor, int64_t step,
                         struct error *err)
{
    const size_t values = rows->count * monitor->count;
    double *column = calloc(rows->count, sizeof *column);
    bool *is_steady = calloc(monitor->count, sizeof *is_steady);
    rows->now = calloc(3 * values, sizeof *rows->now);
    int result = -1;
    if (column && is_steady && rows->now) {
        rows->last = rows->now + values;
        rows->mean = rows->last + values;
        for (size_t i = 0; i < monitor->count; i++) {
            is_steady[i] = scale_channel(rows, &monitor->channels[i], i, column);
            fill_past(rows, step, i);
        }
        result = find_neighbours(rows, monitor, is_steady, err);
    } else {
        error_no_memory(err);
    }
    free(column);
    free(is_steady);
    return result;
}
