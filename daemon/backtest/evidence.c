#include "backtest/evidence.h"

#include <math.h>
#include <stdlib.h>

#include "base/times.h"

#define COVERAGE_COLUMNS 40 /* A share needs more labels than an error does. */

static void start_target(struct target_evidence *target, const struct row_recipe *rows,
                         struct plot_span span)
{
    course_init(&target->course, rows, span);
    plot_marks_init(&target->marks, span);
    plot_trace_init(&target->errors, plot_grid_over(span, PLOT_MEAN_COLUMNS), rows->step);
    for (size_t i = 0; i < BASELINES; i++)
        target->baseline_errors[i] = target->errors;
    plot_trace_init(&target->covered, plot_grid_over(span, COVERAGE_COLUMNS), rows->step);
    target->stretches.step = rows->step;
    target->stretches.classes = row_recipe_classifies(rows);
}

int evidence_start(struct evidence *evidence, const struct row_recipe *rows, int64_t from,
                   int64_t to, struct error *err)
{
    evidence->rows = rows;
    evidence->target_count =
        rows->target_count < EVIDENCE_MOST_TARGETS ? rows->target_count : EVIDENCE_MOST_TARGETS;
    evidence->targets = calloc(evidence->target_count, sizeof *evidence->targets);
    if (!evidence->targets)
        return error_no_memory(err);
    for (size_t t = 0; t < evidence->target_count; t++)
        start_target(&evidence->targets[t], rows,
                     (struct plot_span){from, time_add(to, rows->horizon)});
    if (row_recipe_classifies(rows)) {
        const size_t classes = row_recipe_labels(rows);
        evidence->confusion = calloc(classes * classes, sizeof *evidence->confusion);
        if (!evidence->confusion)
            return error_no_memory(err);
    }
    evidence->importance = importance_create(rows, err);
    return evidence->importance ? 0 : -1;
}

void evidence_free(struct evidence *evidence)
{
    free(evidence->targets);
    free(evidence->confusion);
    importance_free(evidence->importance);
}

static void add_errors(struct target_evidence *target, int64_t time, const struct outcome *outcome,
                       bool classes)
{
    plot_trace_add(&target->errors, time, outcome_error(outcome, outcome->predicted, classes));
    for (enum baseline each = 0; each < BASELINES; each++)
        plot_trace_add(&target->baseline_errors[each], time,
                       outcome_error(outcome, outcome_baseline(outcome, each), classes));
    plot_trace_add(&target->covered, time, outcome_is_covered(outcome));
}

void evidence_add_row(struct evidence *evidence, int64_t time, const struct outcome *outcomes)
{
    const bool classes = row_recipe_classifies(evidence->rows);
    time = time_add(time, evidence->rows->horizon);
    for (size_t t = 0; t < evidence->target_count; t++) {
        struct target_evidence *target = &evidence->targets[t];
        const struct outcome *outcome = &outcomes[t];
        course_add(&target->course, evidence->rows, time, outcome);
        stretches_add(&target->stretches, time, outcome);
        if (!isnan(outcome->actual))
            add_errors(target, time, outcome, classes);
    }
    if (classes && !isnan(outcomes->actual))
        evidence->confusion[(size_t)outcomes->actual * row_recipe_labels(evidence->rows) +
                            (size_t)outcomes->predicted]++;
}

void evidence_add_mark(struct evidence *evidence, json_t *entry)
{
    const char *when, *event = NULL, *verdict = "", *target = NULL;
    json_int_t version;
    int64_t time;
    struct error unused;
    if (json_unpack(entry, "{s:s, s:I, s?s, s?s, s?s}", "time", &when, "version", &version, "event",
                    &event, "verdict", &verdict, "target", &target) ||
        time_parse(when, &time, &unused))
        return;
    for (size_t t = 0; t < evidence->target_count; t++)
        if (!target || name_equal(target, evidence->rows->targets[t].name))
            plot_marks_add(&evidence->targets[t].marks, event ? event : verdict, time, version);
}

static json_t *describe_importance(const struct importance *importance, size_t target)
{
    json_t *rises = json_object();
    for (size_t i = 0; i < importance_inputs(importance); i++)
        figures_set(rises, importance_name(importance, i), importance_rise(importance, i, target));
    return rises;
}

void evidence_finish(struct evidence *evidence, json_t *result)
{
    const json_t *history = json_object_get(result, "history");
    for (size_t i = 0; i < json_array_size(history); i++)
        evidence_add_mark(evidence, json_array_get(history, i));
    for (size_t t = 0; t < evidence->target_count; t++)
        stretches_finish(&evidence->targets[t].stretches);
    const json_t *targets = json_object_get(result, "targets");
    for (size_t t = 0; t < evidence->rows->target_count; t++)
        json_object_set_new(json_object_get(targets, evidence->rows->targets[t].name), "importance",
                            describe_importance(evidence->importance, t));
}
