#include "publish/problems.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/units.h"
#include "protocol/message.h"
#include "publish/reading.h"

struct findings {
    json_t *errors, *warnings;
    const char *model; /* The one at hand, or NULL. */
};

__attribute__((format(printf, 3, 4))) static void add(const struct findings *found, json_t *list,
                                                      const char *format, ...)
{
    char text[3000];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    json_array_append_new(list, json_pack("{s:s, s:s*, s:o}", "level",
                                          list == found->errors ? "error" : "warning", "model",
                                          found->model, "message", message_text(text)));
}

static void check_store(const struct findings *found, const json_t *store)
{
    const int64_t disk_free = integer_at(store, "disk_free");
    char size[UNITS_TEXT_SIZE];
    if (value_at(store, "error"))
        add(found, found->errors, "Samples are being refused: %s", text_at(store, "error.message"));
    else if (integer_at(store, "bytes") + disk_free < integer_at(store, "max_size"))
        add(found, found->warnings,
            "The disk has only %s left, and will be full before max_size is reached.",
            size_format(disk_free, size));
    if (integer_at(store, "held") > 0)
        add(found, found->warnings,
            "%" PRId64 " samples from live sources wait in memory for the disk.",
            integer_at(store, "held"));
    if (integer_at(store, "lost") > 0)
        add(found, found->warnings, "%" PRId64 " samples from live sources could not be stored.",
            integer_at(store, "lost"));
    if (value_at(store, "damaged"))
        add(found, found->warnings,
            "A damaged database has been moved to %s; %" PRId64
            " samples have been copied from it.",
            text_at(store, "damaged.folder"), integer_at(store, "damaged.salvaged"));
}

static void check_daemon(const struct findings *found, const json_t *status)
{
    const json_t *fallback = json_array_get(value_at(status, "training.passed_over"), 0);
    if (*text_at(status, "clock.doubt"))
        add(found, found->warnings, "The clock is in doubt: %s.", text_at(status, "clock.doubt"));
    if (value_at(status, "reload_error"))
        add(found, found->warnings, "The last reload changed nothing: %s",
            text_at(status, "reload_error.message"));
    if (fallback)
        add(found, found->warnings, "Training does without %s: %s", text_at(fallback, "backend"),
            text_at(fallback, "reason"));
}

static void check_source(const struct findings *found, const char *name, const json_t *source)
{
    if (text_at_is(source, "state", "failed"))
        add(found, found->errors, "%s: %s", name, text_at(source, "detail"));
    else if (integer_at(source, "rejects") > 0 && integer_at(source, "samples") == 0)
        add(found, found->warnings, "%s has rejected all that came: %s", name,
            text_at(source, "last_reject.message"));
}

static void check_skill(const struct findings *found, const json_t *model)
{
    const char *target;
    json_t *expected;
    json_object_foreach (value_at(model, "expected"), target, expected) {
        const json_t *comparison = deciding_comparison(model, target);
        const json_t *better = value_at(comparison, "better");
        if (json_is_false(better)) {
            add(found, found->warnings, "%s predicts %s no better than %s.", found->model, target,
                baseline_words(comparison));
            return;
        }
    }
}

/* The message lists every input that is missing, and they mostly go together. */
static void add_missing_input(const struct findings *found, const char *message)
{
    const char *next = strstr(message, "), ");
    add(found, found->warnings, "%s cannot predict now: %.*s%s", found->model,
        (int)(next ? (size_t)(next + 1 - message) : strlen(message)), message,
        next ? ", and more" : "");
}

static void check_model(const struct findings *found, const json_t *model)
{
    const char *name = found->model, *failure = text_at(model, "last_round.error.message");
    if (integer_at(model, "version") == 0) {
        add(found, *failure ? found->errors : found->warnings,
            "%s has no version yet; it is waiting for %s", name, text_at(model, "waiting_for"));
        return;
    }
    if (value_at(model, "prediction.error"))
        add_missing_input(found, text_at(model, "prediction.error.message"));
    if (*failure)
        add(found, found->errors, "The last round of %s failed: %s", name, failure);
    if (flag_at(model, "drifting"))
        add(found, found->warnings,
            "%s is drifting: its error has stayed far above what was expected.", name);
    check_skill(found, model);
    if (flag_at(model, "outdated"))
        add(found, found->warnings,
            "%s is outdated, since the configuration has changed; it is waiting for %s", name,
            text_at(model, "waiting_for"));
}

static json_t *summarise(const struct findings *found, size_t predicting, size_t models)
{
    const char *verdict = json_array_size(found->errors) > 0     ? "Something is failing"
                          : models == 0                          ? "Running"
                          : predicting == 0                      ? "Not predicting"
                          : json_array_size(found->warnings) > 0 ? "Working, with warnings"
                                                                 : "Working";
    const char *link = json_array_size(found->errors) > 0 && predicting > 0 ? ", though" : ":";
    if (models == 0)
        return json_sprintf("%s. No model is configured.", verdict);
    if (models == 1)
        return json_sprintf("%s%s the model %s predict now.", verdict, link,
                            predicting ? "can" : "cannot");
    return json_sprintf("%s%s %zu of %zu models can predict now.", verdict, link, predicting,
                        models);
}

void problems_add(json_t *status)
{
    struct findings found = {json_array(), json_array(), NULL};
    const char *name;
    json_t *each;
    check_store(&found, value_at(status, "store"));
    json_object_foreach (value_at(status, "sources"), name, each)
        check_source(&found, name, each);
    check_daemon(&found, status);

    size_t predicting = 0;
    json_object_foreach (value_at(status, "models"), found.model, each) {
        check_model(&found, each);
        predicting += integer_at(each, "version") > 0 && !value_at(each, "prediction.error");
    }
    const size_t models = json_object_size(value_at(status, "models"));
    json_object_set_new(status, "summary", summarise(&found, predicting, models));
    json_array_extend(found.errors, found.warnings);
    json_object_set_new(status, "problems", found.errors);
    json_decref(found.warnings);
}
