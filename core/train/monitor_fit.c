#include "train/monitor_fit.h"

#include <math.h>
#include <stdlib.h>

#include "model/score.h"
#include "train/monitor_map.h"
#include "train/monitor_networks.h"

#define FEWEST_ROWS (2 * FOLDS)
#define FEWEST_ANCHORED 100
#define CHANNELS_AT_ONCE 64 /* Their residuals are held until their networks have trained. */

/* A limit is LIMIT_FACTOR times what all but one in 200 residuals stay within. A relation that is
 * nearly exact shifts by many times its noise with any cleaning or change of season, so no limit is
 * below LEAST_LIMIT standard deviations of the channel. Nor is one below a step of its sensor. */
#define LIMIT_QUANTILE 0.995
#define LIMIT_FACTOR 2.3
#define LEAST_LIMIT 0.3
#define LEAST_RESOLUTIONS 1.5
#define VOUCHED_FACTOR 1.3
#define LEAST_NOISE 0.01

/* Some channels, such as a flue gas, have bursts that dwarf their usual errors, and the worst of a
 * year lies far beyond the worst of a window. So a limit is widened as far as the ratio of its
 * quantile to TAIL_QUANTILE exceeds LIGHT_TAIL. Normal errors have a ratio of 1.43. */
#define TAIL_QUANTILE 0.95
#define LIGHT_TAIL 1.55
#define HEAVIEST_TAIL 2

/* The anchored view's limit has to hold for years, so it is wider by this factor, and has a higher
 * floor. */
#define WEAR_FACTOR 1.7
#define LEAST_WEAR 0.75

/* A channel wanders if its static residual is over WANDERING_NOISE, and a slow mean of that keeps
 * more than WANDERING_PART of it. */
#define WANDERING_NOISE 0.3
#define WANDERING_PART 0.6
#define SLOW_SMOOTHING 0.042

/* A network is not tried on few rows, or where the residuals are far below the least limit anyway.
 */
#define NETWORK_FEWEST_ROWS 200
#define NETWORK_LEAST_NOISE 0.02
#define ANCHORED_LEAST_NOISE 0.2

struct fitter {
    struct monitor *monitor;
    const struct tanhd_graph *graph;
    const struct monitor_task *task;
    const struct monitor_rows *rows, *anchor;

    struct map_fitter *maps;
    size_t most_rows;
    size_t *usable;    /* [CHANNELS_AT_ONCE][most_rows] */
    double *residuals; /* The same. */
    double *sizes;     /* [most_rows] */
};

static void list_usable_rows(struct view_fit *view)
{
    const struct monitor *monitor = view->monitor;
    for (size_t row = 0; row < view->rows->count; row++) {
        const float *now = view->rows->now + row * monitor->count;
        bool is_usable = !isnan(now[view->channel]);
        for (size_t i = 0; is_usable && i < monitor->width; i++)
            is_usable = !isnan(now[monitor->channels[view->channel].neighbours[i]]);
        if (is_usable)
            view->usable[view->count++] = row;
    }
}

/* Writes the sizes of the residuals' weighted mean, and returns their root mean square. */
static double smooth_sizes(const struct view_fit *view, double smoothing, double *sizes)
{
    double mean = 0, squares = 0;
    for (size_t place = 0; place < view->count; place++) {
        mean += smoothing * (view->residuals[place] - mean);
        sizes[place] = fabs(mean);
        squares += mean * mean;
    }
    return sqrt(squares / (double)view->count);
}

/* The least change from one row to the next, or 0. */
static double find_resolution(const struct view_fit *view)
{
    double least = INFINITY;
    for (size_t place = 1; place < view->count; place++) {
        const double change = fabsf(view_row(view, place).now[view->channel] -
                                    view_row(view, place - 1).now[view->channel]);
        least = change > 0 && change < least ? change : least;
    }
    return isinf(least) ? 0 : least;
}

/* Rows that somebody has vouched for may be too few for the quantile, and must not alarm again. */
static double find_limit(const struct view_fit *view, double smoothing, double least, double *sizes)
{
    smooth_sizes(view, smoothing, sizes);
    for (size_t place = 0; view->rows->is_vouched && place < view->count; place++)
        if (view->rows->is_vouched[view->usable[place]])
            least = fmax(least, VOUCHED_FACTOR * sizes[place]);
    const double last = (double)(view->count - 1);
    const double rare = score_select(sizes, view->count, (size_t)(LIMIT_QUANTILE * last));
    const double common = score_select(sizes, view->count, (size_t)(TAIL_QUANTILE * last));
    const double tail = fmin(fmax(rare / (LIGHT_TAIL * common), 1), HEAVIEST_TAIL);
    return fmax(LIMIT_FACTOR * tail * rare, least);
}

static void set_limits(const struct view_fit *view, double *sizes)
{
    struct monitor_fit *fit = view->fit;
    fit->noise = fmax(smooth_sizes(view, 1, sizes), LEAST_NOISE);
    fit->judges = view->view == VIEW_DYNAMIC || fit->noise <= WANDERING_NOISE ||
                  smooth_sizes(view, SLOW_SMOOTHING, sizes) <= WANDERING_PART * fit->noise;
    fit->limit =
        find_limit(view, 1, fmax(LEAST_LIMIT, LEAST_RESOLUTIONS * find_resolution(view)), sizes);
    fit->smooth_limit = find_limit(view, MONITOR_SMOOTHING, LEAST_LIMIT, sizes);
}

/* The anchor's rows lie far apart, so their weighted mean is calmer than that of live rows will be.
 * The static view tells what part of a residual lasts from row to row. Wear can raise that part to
 * 1 at most, so it cannot hide by widening this limit. A single row is left to the other views. */
static void widen_anchored_limit(struct monitor_fit *fit, const struct monitor_fit *recent)
{
    const double lasting = fmin(recent->smooth_limit / recent->limit, 1);
    fit->smooth_limit =
        fmax(fmax(fit->smooth_limit, WEAR_FACTOR * lasting * fit->limit), LEAST_WEAR);
    fit->limit = fit->smooth_limit / MONITOR_SMOOTHING;
}

/* Only a watched channel has one, and its anchored view only if its static view has. */
static bool may_have_network(const struct view_fit *view)
{
    const struct monitor *monitor = view->monitor;
    if (view->channel < monitor->first_watched || monitor->width == 0 ||
        view->count < NETWORK_FEWEST_ROWS)
        return false;
    if (view->view == VIEW_ANCHORED)
        return monitor->channels[view->channel].views[VIEW_STATIC].network >= 0 &&
               view->fit->noise >= ANCHORED_LEAST_NOISE;
    return view->view == VIEW_STATIC && view->fit->noise >= NETWORK_LEAST_NOISE;
}

/* Fits one view of the channels from `first` up to `end`. Inputs have only the static one. */
static int fit_views(const struct fitter *fitter, enum monitor_view kind, size_t first, size_t end,
                     struct error *err)
{
    struct monitor *monitor = fitter->monitor;
    struct view_fit views[CHANNELS_AT_ONCE];
    const struct view_fit *curved[CHANNELS_AT_ONCE] = {0};
    size_t count = 0, curved_count = 0;
    for (size_t i = first; i < end; i++) {
        struct monitor_channel *channel = &monitor->channels[i];
        if (!channel->is_learned || (kind != VIEW_STATIC && i < monitor->first_watched))
            continue;
        struct view_fit *view = &views[count];
        *view = (struct view_fit){monitor,
                                  kind == VIEW_ANCHORED ? fitter->anchor : fitter->rows,
                                  i,
                                  kind,
                                  &channel->views[kind],
                                  fitter->usable + count * fitter->most_rows,
                                  .residuals = fitter->residuals + count * fitter->most_rows};
        list_usable_rows(view);
        if (view->count < (kind == VIEW_ANCHORED ? FEWEST_ANCHORED : FEWEST_ROWS)) {
            channel->is_learned = kind != VIEW_STATIC;
            continue;
        }
        count++;
        monitor_map_fit(fitter->maps, view);
        view->fit->noise = smooth_sizes(view, 1, fitter->sizes);
        if (may_have_network(view))
            curved[curved_count++] = view;
    }
    if (monitor_networks_fit(curved, curved_count, fitter->graph, fitter->task, err))
        return -1;
    for (const struct view_fit *view = views; view < views + count; view++) {
        set_limits(view, fitter->sizes);
        if (kind == VIEW_ANCHORED)
            widen_anchored_limit(view->fit, &monitor->channels[view->channel].views[VIEW_STATIC]);
    }
    return 0;
}

int monitor_fit(struct monitor *monitor, const struct monitor_rows *rows,
                const struct monitor_rows *anchor, const struct tanhd_graph *graph,
                const struct monitor_task *task, struct error *err)
{
    const size_t most = rows->count > anchor->count ? rows->count : anchor->count;
    const size_t at_once = monitor->count < CHANNELS_AT_ONCE ? monitor->count : CHANNELS_AT_ONCE;
    const struct fitter fitter = {monitor,
                                  graph,
                                  task,
                                  rows,
                                  anchor,
                                  map_fitter_create(err),
                                  most,
                                  calloc(at_once * most, sizeof(size_t)),
                                  calloc(at_once * most, sizeof(double)),
                                  calloc(most, sizeof(double))};
    monitor->parameters =
        calloc(VIEWS * monitor->count * monitor_network_size(monitor), sizeof(float));
    const bool has_memory =
        fitter.maps && fitter.usable && fitter.residuals && fitter.sizes && monitor->parameters;
    int result = has_memory ? 0 : error_no_memory(err);
    for (enum monitor_view view = 0; has_memory && view < VIEWS; view++)
        for (size_t first = 0; result == 0 && first < monitor->count; first += at_once)
            result =
                fit_views(&fitter, view, first,
                          first + at_once < monitor->count ? first + at_once : monitor->count, err);
    free(fitter.maps);
    free(fitter.usable);
    free(fitter.residuals);
    free(fitter.sizes);
    return result;
}
