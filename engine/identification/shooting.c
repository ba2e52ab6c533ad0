/* Multiple shooting. Over a long series, a small error in the equations grows until the loss says
 * little about how to mend it. So the series is cut into short segments, which are integrated side
 * by side. Each starts from a state of its own, and those states are fitted with the parameters.
 * A penalty, the link, draws each segment's end to the start of the next.
 *
 * A segment is one row of an ordinary job; dynamics/system.h has its layout. The public headers,
 * the messages and the manual call it a stretch. */
#include <stdlib.h>

#include "identification/kalman.h"
#include "support/support.h"

/* A link counts as much as this share of the labels in a segment. */
#define LINK_WEIGHT 0.25

#define LONGEST 4096 /* Steps in a segment, which bounds the tape. */

struct segment {
    size_t first, steps; /* In the series. */
    bool is_linked;      /* To the next. */
};

struct tanhd_shooting {
    struct tanhd_graph graph;
    struct tanhd_series series;
    struct segment *segments;
    float *features, *labels;
};

static size_t count_observed(const struct system *system, const struct tanhd_series *series,
                             size_t index)
{
    size_t count = 0;
    for (int t = 0; t < system->targets; t++)
        count += !isnan(series_at(system, series, index)[system->inputs + t]);
    return count;
}

/* Cuts each unbroken run, from its first observation to its last, into nearly equal segments. */
static size_t cut(const struct system *system, const struct tanhd_series *series, size_t length,
                  struct segment *segments)
{
    size_t count = 0;
    for (size_t first = 0; first < series->count; first++) {
        if (count_observed(system, series, first) == 0)
            continue;
        size_t last = first;
        for (size_t k = first + 1; k < series->count && series_is_linked(system, series, k); k++)
            last = count_observed(system, series, k) > 0 ? k : last;
        for (size_t left = divide_up(last - first, length); left > 0; left--) {
            segments[count] = (struct segment){first, (last - first) / left, left > 1};
            first += segments[count++].steps;
        }
    }
    return count;
}

/* Returns how many labels the segment has. Points past its end repeat the last one's inputs. */
static size_t write_segment(const struct tanhd_shooting *shooting, size_t row)
{
    const struct dynamics *dynamics = &shooting->graph.dynamics;
    const struct system *system = &dynamics->system;
    const struct segment segment = shooting->segments[row];
    float *labels = shooting->labels + row * tanhd_graph_outputs(&shooting->graph);
    size_t count = 0;
    for (size_t point = 0; point <= dynamics->length; point++) {
        const double *values =
            series_at(system, &shooting->series, segment.first + smaller(point, segment.steps));
        float *features =
            shooting->features + row * shooting->graph.inputs + point_at(system, (int)point);
        *features++ = point > 0 && point <= segment.steps ? 1.0F : 0.0F;
        for (int j = 0; j < system->inputs; j++)
            *features++ = point > 0 ? (float)values[j] : 0;
        for (int t = 0; t < system->targets; t++, features++, labels++) {
            const double value = values[system->inputs + t];
            const int state = system->observed[t];
            if (point > segment.steps || isnan(value))
                continue;
            *labels = (float)((value - dynamics->numbers.state_offset[state]) /
                              dynamics->numbers.state_scale[state]);
            *features = 1;
            count++;
        }
    }
    return count;
}

static int fill(struct tanhd_shooting *shooting, size_t length, struct tanhd_error *err)
{
    struct tanhd_graph *graph = &shooting->graph;
    const struct system *system = &graph->dynamics.system;
    shooting->segments = calloc(shooting->series.count + 1, sizeof *shooting->segments);
    if (!shooting->segments)
        return fail_no_memory(err);
    const size_t rows = cut(system, &shooting->series, length, shooting->segments);
    if (rows == 0)
        return fail_with(
            err, TANHD_INVALID,
            "no two observations have every input between them, so there is nothing to integrate");
    size_t longest = 0;
    for (size_t row = 0; row < rows; row++)
        longest = larger(longest, shooting->segments[row].steps);
    graph_set_segments(graph, rows, longest);
    shooting->features = new_floats(rows * graph->inputs);
    shooting->labels = new_floats(rows * tanhd_graph_outputs(graph));
    if (!shooting->features || !shooting->labels)
        return fail_no_memory(err);
    double labels = 0;
    for (size_t row = 0; row < rows; row++)
        labels += (double)write_segment(shooting, row) / (double)rows / system->targets;
    for (size_t row = 0; row < rows; row++)
        shooting->features[row * graph->inputs] =
            shooting->segments[row].is_linked ? (float)(LINK_WEIGHT * labels) : 0;
    return 0;
}

struct tanhd_shooting *tanhd_shooting_create(const struct tanhd_graph *graph,
                                             const struct tanhd_series *series, size_t length,
                                             struct tanhd_error *err)
{
    if (series_check(graph, series, err) < 0)
        return NULL;
    if (length < 1 || length > LONGEST) {
        fail_with(err, TANHD_INVALID, "a stretch of %zu steps; expected 1 to %d", length, LONGEST);
        return NULL;
    }
    struct tanhd_shooting *shooting = calloc_or_fail(1, sizeof *shooting, err);
    if (!shooting)
        return NULL;
    shooting->graph = *graph;
    shooting->series = *series;
    if (fill(shooting, length, err) == 0)
        return shooting;
    tanhd_shooting_free(shooting);
    return NULL;
}

void tanhd_shooting_free(struct tanhd_shooting *shooting)
{
    if (!shooting)
        return;
    free(shooting->segments);
    free(shooting->features);
    free(shooting->labels);
    free(shooting);
}

struct tanhd_job tanhd_shooting_job(const struct tanhd_shooting *shooting)
{
    const struct tanhd_graph *graph = &shooting->graph;
    const size_t rows = graph->dynamics.segments, outputs = tanhd_graph_outputs(graph);
    return (struct tanhd_job){
        .graph = graph,
        .features = {shooting->features, rows, graph->inputs, (ptrdiff_t)graph->inputs, 1},
        .labels = {shooting->labels, rows, outputs, (ptrdiff_t)outputs, 1},
    };
}

void tanhd_shooting_start(const struct tanhd_shooting *shooting, float *parameters)
{
    const struct dynamics *dynamics = &shooting->graph.dynamics;
    const size_t states = (size_t)dynamics->system.states;
    struct kalman filter = kalman_create(&shooting->graph, parameters);
    float *start = parameters + first_start(&dynamics->system);
    for (size_t row = 0, k = 0; row < dynamics->segments; row++) {
        while (k <= shooting->segments[row].first)
            kalman_step_series(&filter, &shooting->series, k++);
        for (size_t i = 0; i < states; i++)
            *start++ = isfinite(filter.state[i]) ? filter.state[i] : 0;
    }
}
