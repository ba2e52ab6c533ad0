#include "models/waiting.h"

#include <inttypes.h>
#include <string.h>

#include "base/units.h"
#include "loop/clock.h"

#define MOST_COMPARED 1000 /* Comparing spellings is slow, and this runs on the loop. */

static void describe_absence(char *text, size_t size, const struct catalog *catalog,
                             const struct model *model, const char *absent)
{
    struct nearest_name nearest = {.wanted = absent};
    for (size_t i = 0; i < catalog->count && i < MOST_COMPARED; i++) {
        const struct channel *channel = catalog->channels[i];
        if (channel->count > 0 && !model_needs(model, channel->name))
            nearest_name_offer(&nearest, channel->name);
    }
    text_append(text, size, "samples of \"%s\"", absent);
    if (nearest.best)
        text_append(text, size, "; did you mean \"%s\"?", nearest.best);
}

static void describe_round(char *text, size_t size, int64_t at, bool is_importing,
                           const struct round_report *last)
{
    const int64_t remaining = at > 0 ? at - clock_monotonic() : 0;
    char duration[UNITS_TEXT_SIZE];
    if (remaining > 0)
        text_append(text, size, "its next round, in %s",
                    duration_format_rounded(remaining, duration));
    else
        text_append(text, size, "%s", is_importing ? "an import to end" : "its turn to train");
    if (last->failure)
        text_append(text, size, "; the last round failed: %s", last->failure->message);
    else if (last->verdict.outcome == VERDICT_REFUSED)
        text_append(text, size, "; the last round was refused: %s", last->verdict.reason);
}

void waiting_describe(struct waiting *waiting, const struct rounds *rounds,
                      const struct model *model)
{
    const struct samples *samples = rounds->deployer->samples;
    const struct model_rounds *state = &rounds->of[model->slot];
    const struct schedule_data data = rounds_survey(rounds, model);
    const struct schedule_plan plan = rounds_plan(rounds, model, &data);
    const char *absent = rounds_absent_channel(rounds, model);
    const int64_t needed = model->settings->min_rows;
    const bool found_too_few = plan.cause == SCHEDULE_FIRST && state->schedule.has_looked &&
                               state->schedule.seen_rows < needed;

    const bool is_monitor = model_is_monitor(model);
    const struct error *refusal;
    const struct feature_spec *spec = monitor_scheduler_spec(rounds->monitors, model, &refusal);

    *waiting = (struct waiting){.until = plan.at};
    char *text = waiting->text;
    const size_t size = sizeof waiting->text;
    if (rounds_is_training(rounds, model)) {
        waiting->until = SCHEDULE_NEVER;
        text_append(text, size, "the round that is running");
    } else if (model->deployment.pinned || model->deployment.paused) {
        waiting->until = SCHEDULE_NEVER;
        text_append(text, size, "\"resume\", since it is %s",
                    model->deployment.pinned ? "pinned" : "paused");
    } else if (plan.cause == SCHEDULE_FROZEN) {
        text_append(text, size, "\"train\", since retrain_every is never");
    } else if (refusal) {
        text_append(text, size, "a change of its configuration: %s", refusal->message);
    } else if (is_monitor && spec->watched_count == 0) {
        text_append(text, size, "samples of a channel that matches \"%s\"",
                    model->settings->monitor.channels.items[0]);
    } else if (absent) {
        describe_absence(text, size, &samples->catalog, model, absent);
    } else if (plan.cause == SCHEDULE_NEEDS_ROWS || found_too_few) {
        text_append(text, size, "%srows: ", is_monitor ? "" : "labelled ");
        if (data.labels < needed)
            text_append(text, size, "%" PRId64 " of %" PRId64, data.labels, needed);
        else
            round_report_describe_rows(&state->last, needed, text + strlen(text),
                                       size - strlen(text));
        text_append(text, size, "%s", model_note_on_rows(model));
    } else if (plan.cause == SCHEDULE_NEEDS_LABELS && is_monitor &&
               model->monitor.scored >= model->settings->monitor.baseline.to) {
        text_append(text, size, "nothing, since it has learned its baseline");
    } else if (plan.cause == SCHEDULE_NEEDS_LABELS) {
        text_append(text, size, "%s", is_monitor ? "new rows without an alarm" : "new labels");
        if (model->settings->spec->when)
            text_append(text, size, " while the machine runs");
    } else {
        describe_round(text, size, plan.at, samples_importing_until(samples) != 0, &state->last);
    }
}
