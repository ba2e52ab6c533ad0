/* A version can only be asked about conditions that its window holds, and by summer it has
 * forgotten the winter. So rows with inputs that the anchor lacks are added to it, together with
 * the drift that had built up by then. Wear that comes while conditions are wholly new is missed
 * until known ones return. */
#include "train/monitor_anchor.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_ROWS 128
#define ADDED_ROWS 16 /* In one round. */
#define MOST_ROWS 256
#define FEWEST_FOR_A_DRIFT 8
#define NEWEST_PART 20 /* A mark of the kind `normal` makes this part of the window the anchor. */

static void add_row(struct monitor *monitor, const double *values)
{
    struct monitor_anchor *anchor = &monitor->anchor;
    if (anchor->count == MOST_ROWS) { /* Every other added row makes room. */
        anchor->count = FIRST_ROWS;
        for (size_t row = FIRST_ROWS; row < MOST_ROWS; row += 2, anchor->count++) {
            const size_t to = anchor->count * monitor->count, from = row * monitor->count;
            memmove(anchor->values + to, anchor->values + from, monitor->count * sizeof(double));
            memmove(anchor->drifts + to, anchor->drifts + from, monitor->count * sizeof(double));
        }
    }
    const size_t at = anchor->count++ * monitor->count;
    for (size_t i = 0; i < monitor->count; i++) {
        anchor->values[at + i] = values[i];
        anchor->drifts[at + i] = monitor->channels[i].drift * monitor->channels[i].scale;
    }
}

static void take_rows(struct monitor *monitor, const struct monitor_rows *rows, size_t newest)
{
    const size_t count = newest < FIRST_ROWS ? newest : FIRST_ROWS;
    for (size_t i = 0; i < count; i++)
        add_row(monitor,
                rows->table.values + (rows->count - newest + i * newest / count) * monitor->count);
}

/* Channels go by name, since a pattern may match others by now. */
static void inherit(struct monitor *monitor, const struct feature_spec *spec,
                    const struct model_bundle *incumbent)
{
    const struct monitor *before = incumbent->monitor;
    struct monitor_anchor *anchor = &monitor->anchor;
    anchor->count = before->anchor.count < MOST_ROWS ? before->anchor.count : MOST_ROWS;
    for (size_t i = 0; i < monitor->count; i++) {
        const struct feature *feature = &spec->features[i];
        size_t k = 0;
        while (k < before->count &&
               !(name_equal(incumbent->spec->features[k].name, feature->name) &&
                 channel_spec_equal(incumbent->spec->features[k].source->channel,
                                    feature->source->channel)))
            k++;
        for (size_t row = 0; row < anchor->count; row++) {
            const size_t from = row * before->count + k;
            anchor->values[row * monitor->count + i] =
                k < before->count ? before->anchor.values[from] : NAN;
            anchor->drifts[row * monitor->count + i] =
                k < before->count ? before->anchor.drifts[from] : 0;
        }
        if (k < before->count)
            monitor->channels[i].drift =
                before->channels[k].drift * before->channels[k].scale / monitor->channels[i].scale;
    }
}

static bool has_familiar_neighbours(const struct monitor *monitor, size_t index, const float *row)
{
    for (size_t i = 0; i < monitor->width; i++) {
        const size_t read = monitor->channels[index].neighbours[i];
        if (!monitor_is_familiar(&monitor->channels[read], row[read]))
            return false;
    }
    return true;
}

/* A channel that too few rows can be asked about keeps the drift that it had. `work` has room for
 * four values of each channel. */
static void find_drifts(struct monitor *monitor, float *work)
{
    const struct monitor_anchor *anchor = &monitor->anchor;
    const size_t count = monitor->count;
    float *gapped = work, *filled = work + count, *sums = work + 2 * count,
          *rows = work + 3 * count;
    for (size_t row = 0; row < anchor->count; row++) {
        monitor_standardise(monitor, anchor->values + row * count, gapped);
        monitor_fill_gaps(monitor, gapped, NULL, filled);
        for (size_t i = monitor->first_watched; i < count; i++) {
            if (isnan(gapped[i]) || !has_familiar_neighbours(monitor, i, filled))
                continue;
            const double expected =
                monitor_expect(monitor, i, VIEW_STATIC, &(struct monitor_row){.now = filled});
            sums[i] += (float)(expected - gapped[i] +
                               anchor->drifts[row * count + i] / monitor->channels[i].scale);
            rows[i]++;
        }
    }
    for (size_t i = 0; i < count; i++) {
        struct monitor_channel *channel = &monitor->channels[i];
        const double drift = rows[i] >= FEWEST_FOR_A_DRIFT ? sums[i] / rows[i] : channel->drift;
        channel->drift = fabs(drift) < 1e9 ? drift : 0;
    }
}

/* Whether the row has an input beyond the anchor's, or a channel that the anchor hardly has. */
static bool is_new_to_anchor(const struct monitor *monitor, const double *values)
{
    const struct monitor_anchor *anchor = &monitor->anchor;
    for (size_t i = 0; i < monitor->count; i++) {
        struct monitor_channel range = {.low = INFINITY, .high = -INFINITY};
        size_t known = 0;
        for (size_t row = 0; row < anchor->count; row++) {
            const double value = anchor->values[row * monitor->count + i];
            range.low = fmin(range.low, value);
            range.high = fmax(range.high, value);
            known += !isnan(value);
        }
        if (!isnan(values[i]) && known < ADDED_ROWS)
            return true;
        if (i < monitor->first_watched && known > 0 && !monitor_is_familiar(&range, values[i]))
            return true;
    }
    return false;
}

static void add_new_conditions(struct monitor *monitor, const struct monitor_rows *rows,
                               int64_t learned)
{
    size_t later = 0;
    while (later < rows->count && rows->table.times[rows->count - 1 - later] > learned)
        later++;
    const double *chosen[ADDED_ROWS];
    const size_t tried = later < FIRST_ROWS ? later : FIRST_ROWS;
    size_t count = 0;
    for (size_t i = 0; i < tried && count < ADDED_ROWS; i++) {
        const size_t row = rows->count - 1 - i * later / tried;
        chosen[count] = rows->table.values + row * monitor->count;
        count += is_new_to_anchor(monitor, chosen[count]);
    }
    for (size_t i = 0; i < count; i++)
        add_row(monitor, chosen[i]);
}

int monitor_anchor_set(struct monitor *monitor, const struct monitor_rows *rows,
                       const struct monitor_task *task, struct error *err)
{
    const struct monitor *before = task->incumbent ? task->incumbent->monitor : NULL;
    const int64_t from = task->config->baseline.from;
    struct monitor_anchor *anchor = &monitor->anchor;
    *anchor = (struct monitor_anchor){
        .values = calloc(MOST_ROWS * monitor->count, sizeof *anchor->values),
        .drifts = calloc(MOST_ROWS * monitor->count, sizeof *anchor->drifts),
        .since = task->since > from ? task->since : from,
        .mark = rows->newest_mark,
    };
    float *work = calloc(4 * monitor->count, sizeof *work);
    if (!anchor->values || !anchor->drifts || !work) {
        free(work);
        return error_no_memory(err);
    }
    if (!before || before->anchor.since != anchor->since ||
        task->incumbent->spec->step != task->spec->step) {
        take_rows(monitor, rows, rows->count);
    } else if (anchor->mark > before->anchor.mark) {
        take_rows(monitor, rows, rows->count / NEWEST_PART + 1);
    } else {
        anchor->mark = before->anchor.mark;
        inherit(monitor, task->spec, task->incumbent);
        find_drifts(monitor, work);
        add_new_conditions(monitor, rows, task->incumbent->stats->through);
    }
    free(work);
    return 0;
}
