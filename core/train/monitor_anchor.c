/* A monitor that began in winter must be able to judge the summer too. So a few rows are added
 * whenever the machine runs in conditions that the anchor lacks. They would bring in any wear that
 * has built up, so none is added while some shows. Wear that comes wholly in new conditions shows
 * only when known ones return. */
#include "train/monitor_anchor.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The first rows: as many as MOST_VALUES allow, within these bounds. As many again may be added. */
#define MOST_VALUES 50000
#define FEWEST_ROWS 200
#define MOST_ROWS 512

/* Wear shows if the mean residual of so many of the newest familiar rows is this part of its limit.
 */
#define WEAR_ROWS 48
#define WEAR_PART 0.35

#define ADDED_ROWS 32  /* In one round. */
#define NEWEST_PART 20 /* A mark of the kind `normal` makes this part of the window the anchor. */

static size_t first_rows(const struct monitor *monitor)
{
    const size_t rows = MOST_VALUES / monitor->count;
    return rows < FEWEST_ROWS ? FEWEST_ROWS : rows > MOST_ROWS ? MOST_ROWS : rows;
}

static void add_row(struct monitor *monitor, const struct monitor_rows *rows, size_t row)
{
    struct monitor_anchor *anchor = &monitor->anchor;
    const size_t first = first_rows(monitor), width = monitor->count;
    if (anchor->count == 2 * first) { /* Every other added row makes room. */
        anchor->count = first;
        for (size_t kept = first; kept < 2 * first; kept += 2)
            memmove(anchor->values + anchor->count++ * width, anchor->values + kept * width,
                    width * sizeof(double));
    }
    /* From the standardised row, which has no glitches. */
    double *values = anchor->values + anchor->count++ * width;
    for (size_t i = 0; i < width; i++)
        values[i] =
            monitor->channels[i].offset + monitor->channels[i].scale * rows->now[row * width + i];
}

static void take_newest(struct monitor *monitor, const struct monitor_rows *rows, size_t newest)
{
    const size_t count = newest < first_rows(monitor) ? newest : first_rows(monitor);
    for (size_t i = 0; i < count; i++)
        add_row(monitor, rows, rows->count - newest + i * newest / count);
}

/* Channels go by name, since a pattern may match others by now. */
static void inherit(struct monitor *monitor, const struct feature_spec *spec,
                    const struct model_bundle *incumbent)
{
    const struct monitor *before = incumbent->monitor;
    struct monitor_anchor *anchor = &monitor->anchor;
    const size_t most = 2 * first_rows(monitor);
    anchor->count = before->anchor.count < most ? before->anchor.count : most;
    for (size_t i = 0; i < monitor->count; i++) {
        const struct feature *feature = &spec->features[i];
        size_t k = 0;
        while (k < before->count &&
               !(name_equal(incumbent->spec->features[k].name, feature->name) &&
                 channel_spec_equal(incumbent->spec->features[k].source->channel,
                                    feature->source->channel)))
            k++;
        for (size_t row = 0; row < anchor->count; row++)
            anchor->values[row * monitor->count + i] =
                k < before->count ? before->anchor.values[row * before->count + k] : NAN;
    }
}

/* Standardises the anchor, and sets the anchored view's ranges. */
static void standardise(struct monitor *monitor, struct monitor_rows *anchored)
{
    anchored->count = monitor->anchor.count;
    for (size_t row = 0; row < anchored->count; row++)
        monitor_standardise(monitor, monitor->anchor.values + row * monitor->count,
                            anchored->now + row * monitor->count);
    for (size_t i = 0; i < monitor->count; i++) {
        struct monitor_fit *views = monitor->channels[i].views;
        double low = INFINITY, high = -INFINITY;
        for (size_t row = 0; row < anchored->count; row++) {
            low = fmin(low, anchored->now[row * monitor->count + i]);
            high = fmax(high, anchored->now[row * monitor->count + i]);
        }
        views[VIEW_ANCHORED].low = low <= high ? low : views[VIEW_STATIC].low;
        views[VIEW_ANCHORED].high = low <= high ? high : views[VIEW_STATIC].high;
    }
}

int monitor_anchor_set(struct monitor *monitor, const struct monitor_rows *rows,
                       const struct monitor_task *task, struct monitor_rows *anchored,
                       struct error *err)
{
    const struct monitor *before = task->incumbent ? task->incumbent->monitor : NULL;
    const int64_t from = task->config->baseline.from;
    const size_t most = 2 * first_rows(monitor) * monitor->count;
    struct monitor_anchor *anchor = &monitor->anchor;
    *anchor = (struct monitor_anchor){.values = calloc(most, sizeof *anchor->values),
                                      .since = task->since > from ? task->since : from,
                                      .mark = rows->newest_mark};
    *anchored = (struct monitor_rows){.now = calloc(most, sizeof *anchored->now)};
    if (!anchor->values || !anchored->now)
        return error_no_memory(err);
    if (!before || before->anchor.since != anchor->since ||
        task->incumbent->spec->step != task->spec->step) {
        take_newest(monitor, rows, rows->count);
    } else if (anchor->mark > before->anchor.mark) {
        take_newest(monitor, rows, rows->count / NEWEST_PART + 1);
    } else {
        anchor->mark = before->anchor.mark;
        inherit(monitor, task->spec, task->incumbent);
    }
    standardise(monitor, anchored);
    return 0;
}

/* `work` has room for two values of each channel. */
static bool shows_wear(const struct monitor *monitor, const struct monitor_rows *rows, float *work)
{
    float *filled = work, *sums = work + monitor->count;
    size_t taken = 0;
    for (size_t row = rows->count; row-- > 0 && taken < WEAR_ROWS;) {
        const float *gapped = rows->now + row * monitor->count;
        if (!monitor_is_familiar(monitor, VIEW_ANCHORED, gapped))
            continue;
        monitor_fill_gaps(monitor, gapped, NULL, filled);
        for (size_t i = 0; i < monitor->count; i++)
            if (monitor->channels[i].views[VIEW_ANCHORED].judges && !isnan(gapped[i]))
                sums[i] += gapped[i] - (float)monitor_expect(monitor, i, VIEW_ANCHORED,
                                                             &(struct monitor_row){.now = filled});
        taken++;
    }
    for (size_t i = 0; i < monitor->count; i++)
        if (fabsf(sums[i]) >
            WEAR_PART * (double)taken * monitor->channels[i].views[VIEW_ANCHORED].smooth_limit)
            return true;
    return false;
}

/* As when a sensor has been added, or the first version had few rows. */
static bool lacks_rows(const struct monitor *monitor)
{
    for (size_t i = 0; i < monitor->count; i++) {
        size_t values = 0;
        for (size_t row = 0; row < monitor->anchor.count; row++)
            values += !isnan(monitor->anchor.values[row * monitor->count + i]);
        if (monitor->channels[i].is_learned && values < FEWEST_ROWS)
            return true;
    }
    return false;
}

int monitor_anchor_extend(struct monitor *monitor, const struct monitor_rows *rows,
                          const struct monitor_task *task, struct error *err)
{
    float *work = calloc(2 * monitor->count, sizeof *work);
    size_t *wanted = calloc(rows->count, sizeof *wanted), count = 0;
    const int result = work && wanted ? 0 : error_no_memory(err);
    if (work && wanted && task->incumbent && !shows_wear(monitor, rows, work)) {
        const bool takes_any = lacks_rows(monitor);
        for (size_t row = 0; row < rows->count; row++)
            if (rows->table.times[row] > task->incumbent->stats->through &&
                (takes_any ||
                 !monitor_is_familiar(monitor, VIEW_ANCHORED, rows->now + row * monitor->count)))
                wanted[count++] = row;
        for (size_t i = 0; i < count; i += count / ADDED_ROWS + 1)
            add_row(monitor, rows, wanted[i]);
    }
    free(work);
    free(wanted);
    return result;
}
