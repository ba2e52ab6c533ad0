/* The status page's plots of one target, and the words that say what they show. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/times.h"
#include "publish/page_parts.h"
#include "report/chart.h"
#include "report/classes.h"

#define FEWEST_FOR_ERRORS 10
#define GAP_IN_SPACINGS 2

struct drawing {
    const struct plotted_model *model;
    const struct feature_spec *spec;
    size_t target;
    const char *name;
    struct plot_span span;

    union {
        struct plot_predictions numbers;
        struct plot_classes classes;
    };
    struct plot_marks marks;
    struct plot_trace errors, baseline_errors;
};

static const struct outcome *outcome_of(const struct drawing *drawing, size_t row)
{
    return &drawing->model->replay->outcomes[row * drawing->spec->target_count + drawing->target];
}

/* It reaches the present if that is near, so that the newest rounds are on it. */
static struct plot_span span_of(const struct replay *replay, int64_t now)
{
    const struct plot_span span = {replay->times[0], replay->times[replay->count - 1]};
    const bool is_near = now > span.to && now <= time_add(span.to, time_add(span.to, -span.from));
    return (struct plot_span){span.from, is_near ? now : span.to};
}

/* Those of the list that concern this target, and whose time lies in (after, until]. */
static void add_marks(struct drawing *drawing, const json_t *list, const char *key, int64_t after,
                      int64_t until)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *each = json_array_get(list, i);
        int64_t time;
        if (time_at(each, "time", &time) && time > after && time <= until &&
            (!value_at(each, "target") || text_at_is(each, "target", drawing->name)))
            plot_marks_add(&drawing->marks, text_at(each, key), time, integer_at(each, "version"));
    }
}

/* Events are those that were announced, as far back as the daemon remembers them. */
static void gather_marks(struct drawing *drawing)
{
    const struct plotted_model *model = drawing->model;
    const struct replay *replay = model->replay;
    const int64_t remembered = integer_at(model->journal, "complete_after");
    plot_marks_init(&drawing->marks, drawing->span);
    if (replay->bundle > 0)
        drawing->marks.learned_until = replay->times[replay->bundle - 1];
    add_marks(drawing, model->history, "verdict", INT64_MIN, INT64_MAX);
    add_marks(drawing, replay->events, "event", INT64_MIN, remembered);
    add_marks(drawing, value_at(model->journal, "events"), "event", remembered, INT64_MAX);
}

static void write_provenance(FILE *out, const struct plotted_model *model)
{
    const struct replay *replay = model->replay;
    const int64_t serving = model->material->versions[0].number;
    const size_t unseen = replay->labelled - replay->bundle;
    fputs("<p class='note provenance'>Replayed from the store. ", out);
    if (unseen > 0 && replay->first_version == serving)
        fprintf(out, "Version %" PRId64 " predicts %zu labelled row%s that it has not learned. ",
                serving, unseen, unseen == 1 ? "" : "s");
    else if (unseen > 0)
        fprintf(out,
                "Each of %zu labelled rows is predicted by the newest version that had not learned "
                "it. ",
                unseen);
    if (replay->bundle > 0)
        fprintf(out,
                "The %zu shaded rows are older than the version that draws them, so they show its "
                "fit and not how well it predicts. ",
                replay->bundle);
    if (model->material->is_cut)
        fputs("Earlier rows are left out, since they would take long to read.", out);
    fputs("</p>\n", out);
}

static void draw_numbers(FILE *out, struct drawing *drawing)
{
    const struct replay *replay = drawing->model->replay;
    plot_predictions_init(&drawing->numbers, drawing->span, GAP_IN_SPACINGS * replay->spacing);
    for (size_t row = 0; row < replay->count; row++) {
        const struct outcome *outcome = outcome_of(drawing, row);
        plot_predictions_add(&drawing->numbers, replay->times[row], outcome->actual,
                             outcome->predicted, outcome->low, outcome->high);
    }
    plot_predictions_draw(out, &drawing->numbers, &drawing->marks, PLOT_TALL);
}

static void draw_classes(FILE *out, struct drawing *drawing)
{
    const struct replay *replay = drawing->model->replay;
    const struct word_list *names = &drawing->spec->targets[0].categories;
    plot_classes_init(&drawing->classes, drawing->span, replay->spacing);
    for (size_t row = 0; row < replay->count; row++)
        plot_classes_add(&drawing->classes, replay->times[row], outcome_of(drawing, row)->actual,
                         outcome_of(drawing, row)->predicted);
    plot_classes_draw(out, &drawing->classes, names->items, names->count, &drawing->marks);
}

static void write_timeline(FILE *out, struct drawing *drawing)
{
    const struct replay *replay = drawing->model->replay;
    gather_marks(drawing);

    char from[HTML_FIGURE_SIZE];
    fputs("<h3>", out);
    html_textf(out, "%s: %s ", drawing->name,
               replay->bundle == replay->labelled ? "the fit to its training rows"
                                                  : "predicted against measured");
    html_element(out, "span class='note'", "from %s", html_time(drawing->span.from, from));
    fputs("</h3>", out);
    (feature_spec_classifies(drawing->spec) ? draw_classes : draw_numbers)(out, drawing);
    write_provenance(out, drawing->model);
}

static void write_errors(FILE *out, struct drawing *drawing)
{
    const struct replay *replay = drawing->model->replay;
    const bool classes = feature_spec_classifies(drawing->spec);
    const json_t *comparison = deciding_comparison(drawing->model->status, drawing->name);
    const enum baseline baseline =
        text_at_is(comparison, "baseline", "last_label") ? BASELINE_LAST_LABEL : BASELINE_USUAL;
    plot_trace_init(&drawing->errors, plot_grid_over(drawing->span, PLOT_MEAN_COLUMNS),
                    GAP_IN_SPACINGS * replay->spacing);
    drawing->baseline_errors = drawing->errors;
    for (size_t row = replay->bundle; row < replay->labelled; row++) {
        const struct outcome *outcome = outcome_of(drawing, row);
        plot_trace_add(&drawing->errors, replay->times[row],
                       outcome_error(outcome, outcome->predicted, classes));
        plot_trace_add(&drawing->baseline_errors, replay->times[row],
                       outcome_error(outcome, outcome_baseline(outcome, baseline), classes));
    }
    const struct plot_means plot = {
        .description = classes ? "Wrong classes on unseen rows" : "Absolute error on unseen rows",
        .model = &drawing->errors,
        .model_name = "the model",
        .baseline = &drawing->baseline_errors,
        .baseline_name = baseline_words(comparison),
        .shares = classes,
    };
    html_element(out, "h3", "%s", plot.description);
    plot_means_draw(out, &plot);
}

void sheet_write_plots(const struct sheet *sheet, const struct plotted_model *model, size_t target)
{
    struct drawing *drawing = malloc(sizeof *drawing);
    if (!drawing) {
        html_element(sheet->out, "p class='note warn'", "There is no plot: out of memory.");
        return;
    }
    drawing->model = model;
    drawing->spec = model->material->versions[0].bundle->rows;
    drawing->target = target;
    drawing->name = drawing->spec->targets[target].name;
    drawing->span = span_of(model->replay, sheet->now);
    write_timeline(sheet->out, drawing);
    if (model->replay->labelled - model->replay->bundle >= FEWEST_FOR_ERRORS)
        write_errors(sheet->out, drawing);
    free(drawing);
}
