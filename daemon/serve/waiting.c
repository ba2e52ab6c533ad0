#include "serve/waiting.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/names.h"
#include "base/units.h"
#include "loop/clock.h"
#include "serve/rounds.h"

__attribute__((format(printf, 3, 4))) static void append(char *text, size_t size,
                                                         const char *format, ...)
{
    const size_t used = strlen(text);
    va_list args;
    va_start(args, format);
    vsnprintf(text + used, size - used, format, args);
    va_end(args);
}

void waiting_describe_rows(char *text, size_t size, const json_t *report, int64_t needed)
{
    snprintf(text, size, "%lld of %" PRId64, json_integer_value(json_object_get(report, "rows")),
             needed);
    const json_t *left_out = json_object_get(report, "left_out");
    for (size_t i = 0; i < json_array_size(left_out); i++) {
        const char *channel, *missing;
        json_int_t rows;
        if (json_unpack(json_array_get(left_out, i), "{s:s, s:s, s:I}", "channel", &channel,
                        "missing", &missing, "rows", &rows) == 0)
            append(text, size, "%s %lld lack the %s %s", i ? "," : "; rows left out:", rows,
                   missing, channel);
    }
}

static void describe_absence(struct waiting *waiting, const struct catalog *catalog,
                             const struct model *model, const char *absent)
{
    /* Comparing spellings is slow, and this runs on the loop. */
    enum {
        MOST_COMPARED = 1000
    };
    struct nearest_name nearest = {.wanted = absent};
    for (size_t i = 0; i < catalog->count && i < MOST_COMPARED; i++) {
        const struct channel *channel = catalog->channels[i];
        if (channel->count > 0 && !model_needs(model, channel->name))
            nearest_name_offer(&nearest, channel->name);
    }
    append(waiting->text, sizeof waiting->text, "samples of \"%s\"", absent);
    if (nearest.best)
        append(waiting->text, sizeof waiting->text, "; did you mean \"%s\"?", nearest.best);
}

static void describe_rows(struct waiting *waiting, const struct model *model,
                          const struct schedule_data *data)
{
    const int64_t needed = model->settings->min_rows;
    char rows[sizeof waiting->text];
    if (data->labels < needed)
        snprintf(rows, sizeof rows, "%" PRId64 " of %" PRId64, data->labels, needed);
    else
        waiting_describe_rows(rows, sizeof rows, model->last_round, needed);
    append(waiting->text, sizeof waiting->text, "labelled rows: %s", rows);
}

static void describe_round(struct waiting *waiting, const struct daemon *daemon,
                           const struct model *model)
{
    const int64_t remaining = waiting->until > 0 ? waiting->until - clock_monotonic() : 0;
    const json_t *error = json_object_get(model->last_round, "error");
    const char *failure = json_string_value(json_object_get(error, "message"));
    const char *verdict = json_string_value(json_object_get(model->last_round, "verdict"));
    char duration[UNITS_TEXT_SIZE];
    if (remaining > 0)
        append(waiting->text, sizeof waiting->text, "its next round, in %s",
               duration_format_rounded(remaining, duration));
    else
        append(waiting->text, sizeof waiting->text, "%s",
               rounds_held_until(daemon) ? "an import to end" : "its turn to train");
    if (failure)
        append(waiting->text, sizeof waiting->text, "; the last round failed: %s", failure);
    else if (verdict && strcmp(verdict, "refused") == 0)
        append(waiting->text, sizeof waiting->text, "; the last round was refused: %s",
               json_string_value(json_object_get(model->last_round, "reason")));
}

void waiting_describe(struct waiting *waiting, const struct daemon *daemon,
                      const struct model *model)
{
    const struct schedule_data data = model_survey(model, &daemon->catalog);
    const struct schedule_plan plan = model_plan(model, &data);
    const struct channel_spec *absent = model_absent_channel(model, &daemon->catalog);
    const bool found_too_few = plan.cause == SCHEDULE_FIRST && model->schedule.has_looked &&
                               model->schedule.seen_rows < model->settings->min_rows;
    *waiting = (struct waiting){.until = plan.at};
    if (rounds_is_training(daemon, model)) {
        waiting->until = SCHEDULE_NEVER;
        append(waiting->text, sizeof waiting->text, "the round that is running");
    } else if (model->pinned || model->paused) {
        waiting->until = SCHEDULE_NEVER;
        append(waiting->text, sizeof waiting->text, "\"resume\", since it is %s",
               model->pinned ? "pinned" : "paused");
    } else if (absent) {
        describe_absence(waiting, &daemon->catalog, model, absent->name);
    } else if (plan.cause == SCHEDULE_NEEDS_ROWS || found_too_few) {
        describe_rows(waiting, model, &data);
    } else if (plan.cause == SCHEDULE_NEEDS_LABELS) {
        append(waiting->text, sizeof waiting->text, "new labels");
    } else {
        describe_round(waiting, daemon, model);
    }
}
