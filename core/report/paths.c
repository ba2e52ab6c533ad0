#include "report/paths.h"

#include <math.h>

#include "report/frame.h"

/* Columns with no gap between them. The first and the last have values. Start from {0}. */
struct run {
    size_t first, last;
    size_t next;
};

static bool next_run(const struct plot_trace *trace, struct run *run)
{
    const struct plot_bin *bins = trace->bins;
    size_t i = run->next;
    while (i < trace->grid.columns && bins[i].count == 0)
        i++;
    if (i == trace->grid.columns)
        return false;
    run->first = run->last = i;
    for (i++; i < trace->grid.columns; i++) {
        if (bins[i].count == 0)
            continue;
        if (plot_grid_is_gap(&trace->grid, trace->step, bins[run->last].last, bins[i].first))
            break;
        run->last = i;
    }
    run->next = i;
    return true;
}

double paths_place(const struct plot_trace *trace, size_t column)
{
    const struct plot_bin *bin = &trace->bins[column];
    return plot_span_place(trace->grid.span, bin->first + (bin->last - bin->first) / 2);
}

static void write_point(FILE *out, char command, const struct plot_trace *trace, size_t column,
                        struct axis_range range, double value)
{
    if (trace->bins[column].count == 0)
        return;
    fprintf(out, "%c%ld,%d", command, lround(FRAME_WIDTH * paths_place(trace, column)),
            frame_y(range, value));
}

static void write_runs(FILE *out, const struct plot_trace *trace, struct axis_range range,
                       const char *colour, bool dots)
{
    bool has_begun = false;
    for (struct run run = {0}; next_run(trace, &run);) {
        if ((run.first == run.last) != dots)
            continue;
        if (!has_begun)
            fprintf(out, "<path class='%s %s' d='", dots ? "dots" : "line", colour);
        has_begun = true;
        for (size_t i = run.first; i <= run.last; i++)
            write_point(out, i == run.first ? 'M' : ' ', trace, i, range, trace->bins[i].mean);
        if (dots)
            fputs("h.1", out);
    }
    if (has_begun)
        fputs("'/>\n", out);
}

void paths_line(FILE *out, const struct plot_trace *trace, struct axis_range range,
                const char *colour)
{
    write_runs(out, trace, range, colour, false);
    write_runs(out, trace, range, colour, true);
}

void paths_area(FILE *out, const struct plot_trace *lower, const struct plot_trace *upper,
                struct axis_range range, const char *colour)
{
    fprintf(out, "<path class='area %s' d='", colour);
    for (struct run run = {0}; next_run(upper, &run);) {
        for (size_t i = run.first; i <= run.last; i++)
            write_point(out, i == run.first ? 'M' : ' ', upper, i, range, upper->bins[i].high);
        for (size_t i = run.last + 1; i-- > run.first;)
            write_point(out, ' ', lower, i, range, lower->bins[i].low);
        putc('Z', out);
    }
    fputs("'/>\n", out);
}
