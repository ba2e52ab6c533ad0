#include "model/monitor.h"

#include <math.h>
#include <stdlib.h>

#define LARGEST_VALUE 1e6 /* Keeps sums of floats finite. */

/* Parts of a range. The anchored view has only a sample of the rows, and wider limits. */
#define FAMILIAR_MARGIN 0.05
#define ANCHORED_MARGIN 0.15

#define FILLING_PASSES 4

struct monitor *monitor_create(const struct feature_spec *spec, struct error *err)
{
    struct monitor *monitor = calloc(1, sizeof *monitor);
    struct monitor_channel *channels = calloc(spec->feature_count + 1, sizeof *channels);
    int *holds = calloc(spec->feature_count + 1, sizeof *holds);
    if (!monitor || !channels || !holds) {
        free(monitor);
        free(holds);
        free(channels);
        error_no_memory(err);
        return NULL;
    }
    *monitor =
        (struct monitor){channels, spec->feature_count, spec->feature_count - spec->watched_count,
                         holds, .anchor.since = INT64_MIN};
    for (size_t i = 0; i < monitor->count; i++)
        channels[i] = (struct monitor_channel){
            .scale = 1, .views = {{.network = -1}, {.network = -1}, {.network = -1}}};
    return monitor;
}

void monitor_free(struct monitor *monitor)
{
    if (!monitor)
        return;
    free(monitor->channels);
    free(monitor->holds);
    free(monitor->parameters);
    free(monitor->anchor.values);
    free(monitor);
}

/* A graph needs an input, even where a lone channel has no neighbour and so no network. */
size_t monitor_network_inputs(const struct monitor *monitor)
{
    return monitor->width > 0 ? monitor->width : 1;
}

size_t monitor_network_size(const struct monitor *monitor)
{
    return (monitor_network_inputs(monitor) + 1 + MONITOR_UNITS + 1 + 1) * MONITOR_UNITS + 1;
}

static double within(double value, double low, double high)
{
    return value < low ? low : value > high ? high : value;
}

void monitor_standardise(const struct monitor *monitor, const double *values, float *row)
{
    for (size_t i = 0; i < monitor->count; i++) {
        const struct monitor_channel *channel = &monitor->channels[i];
        row[i] = channel->is_learned ? (float)within((values[i] - channel->offset) / channel->scale,
                                                     -LARGEST_VALUE, LARGEST_VALUE)
                                     : NAN;
    }
}

size_t monitor_terms(const struct monitor *monitor, size_t channel, enum monitor_view view,
                     const struct monitor_row *row, float *terms)
{
    const size_t *neighbours = monitor->channels[channel].neighbours;
    size_t count = 0;
    for (size_t i = 0; i < monitor->width; i++)
        terms[count++] = row->now[neighbours[i]];
    for (size_t i = 0; view == VIEW_DYNAMIC && i <= monitor->width; i++) {
        const size_t read = i < monitor->width ? neighbours[i] : channel;
        terms[count++] = row->last[read];
        terms[count++] = row->mean[read];
    }
    terms[count++] = 1;
    return count;
}

void monitor_network_terms(const struct monitor *monitor, size_t channel, enum monitor_view view,
                           const float *now, float *terms)
{
    for (size_t i = 0; i < monitor->width; i++) {
        const size_t read = monitor->channels[channel].neighbours[i];
        const struct monitor_fit *fit = &monitor->channels[read].views[view];
        terms[i] = (float)within(now[read], fit->low, fit->high);
    }
}

/* In four lanes, so that the compiler may use vectors without reordering a sum. */
static float dot(const float *a, const float *b, size_t count)
{
    float lanes[4] = {0};
    size_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (size_t lane = 0; lane < 4; lane++)
            lanes[lane] += a[i + lane] * b[i + lane];
    for (; i < count; i++)
        lanes[0] += a[i] * b[i];
    return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
}

/* Returns the parameters that follow the layer's. */
static const float *run_layer(const float *parameters, const float *inputs, size_t count,
                              size_t units, float *outputs)
{
    const float *biases = parameters + units * count;
    for (size_t unit = 0; unit < units; unit++)
        outputs[unit] = biases[unit] + dot(parameters + unit * count, inputs, count);
    return biases + units;
}

/* tanhf() would take most of a step's time. */
static void apply_tanh(float values[MONITOR_UNITS])
{
    for (size_t unit = 0; unit < MONITOR_UNITS; unit++)
        values[unit] = 1 - 2 / (expf(2 * values[unit]) + 1);
}

/* The engine's predictor would want a model of its own for each channel, with far more memory than
 * the network has. */
float monitor_run_network(const float *parameters, const float *terms, size_t inputs)
{
    float first[MONITOR_UNITS], second[MONITOR_UNITS], output;
    parameters = run_layer(parameters, terms, inputs, MONITOR_UNITS, first);
    apply_tanh(first);
    parameters = run_layer(parameters, first, MONITOR_UNITS, MONITOR_UNITS, second);
    apply_tanh(second);
    run_layer(parameters, second, MONITOR_UNITS, 1, &output);
    return output;
}

double monitor_expect(const struct monitor *monitor, size_t channel, enum monitor_view view,
                      const struct monitor_row *row)
{
    const struct monitor_fit *own = &monitor->channels[channel].views[view];
    float terms[MONITOR_TERMS(MONITOR_NEIGHBOURS)];
    const size_t count = monitor_terms(monitor, channel, view, row, terms);
    const double sum = dot(own->map, terms, count);
    if (own->network < 0)
        return sum;
    monitor_network_terms(monitor, channel, view, row->now, terms);
    return sum + monitor_run_network(monitor->parameters +
                                         (size_t)own->network * monitor_network_size(monitor),
                                     terms, monitor->width);
}

/* Each gap in turn gets what the others predict of it (Gauss-Seidel). The filled value agrees with
 * its neighbours by construction, so it makes their residuals no larger than they were. */
void monitor_fill_gaps(const struct monitor *monitor, const float *gapped, const float *guesses,
                       float *filled)
{
    size_t gaps = 0;
    for (size_t i = 0; i < monitor->count; i++) {
        const bool is_gap = isnan(gapped[i]);
        filled[i] = !is_gap ? gapped[i] : guesses ? guesses[i] : 0;
        gaps += is_gap && monitor->channels[i].is_learned;
    }
    for (size_t pass = 0; pass < gaps && pass < FILLING_PASSES; pass++) {
        for (size_t i = 0; i < monitor->count; i++) {
            const struct monitor_channel *channel = &monitor->channels[i];
            if (!isnan(gapped[i]) || !channel->is_learned)
                continue;
            const double expected =
                monitor_expect(monitor, i, VIEW_STATIC, &(struct monitor_row){.now = filled});
            filled[i] = (float)within(expected, -LARGEST_VALUE, LARGEST_VALUE);
        }
    }
}

bool monitor_is_familiar(const struct monitor *monitor, enum monitor_view view, const float *row)
{
    const double part = view == VIEW_ANCHORED ? ANCHORED_MARGIN : FAMILIAR_MARGIN;
    size_t watched = 0, beyond = 0;
    for (size_t i = 0; i < monitor->count; i++) {
        const struct monitor_fit *fit = &monitor->channels[i].views[view];
        const double margin = part * (fit->high - fit->low) + 1e-6;
        const bool is_beyond = row[i] < fit->low - margin || row[i] > fit->high + margin;
        if (is_beyond && i < monitor->first_watched)
            return false;
        watched += i >= monitor->first_watched && !isnan(row[i]);
        beyond += is_beyond;
    }
    return view != VIEW_ANCHORED || beyond < 2 || 2 * beyond <= watched;
}
