#include "publish/problems.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/times.h"
#include "loop/limits_reached.h"
#include "protocol/message.h"

#define FEW_NAMES 3

const char *const problem_level_names[PROBLEM_LEVELS] = {"error", "warning"};

__attribute__((format(printf, 4, 5))) static void add(struct problems *problems,
                                                      enum problem_level level,
                                                      const struct model_status *model,
                                                      const char *format, ...)
{
    char text[3000];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    problems->totals[level]++;
    struct problem *items =
        array_grow(problems->items, &problems->capacity, problems->count + 1, sizeof *items);
    if (!items)
        return;
    problems->items = items;
    char *message = strdup(text);
    if (!message)
        return;
    size_t at = problems->count++;
    for (; at > 0 && items[at - 1].level > level; at--)
        items[at] = items[at - 1];
    items[at] = (struct problem){level, model, message};
}

static void check_store(struct problems *found, const struct store_status *store)
{
    char size[UNITS_TEXT_SIZE];
    if (store->failure.code != ERROR_NONE)
        add(found, PROBLEM_ERROR, NULL, "Samples are being refused: %s", store->failure.message);
    else if (store->bytes + store->disk_free < store->max_size)
        add(found, PROBLEM_WARNING, NULL,
            "The disk has only %s left, and will be full before max_size is reached.",
            size_format(store->disk_free, size));
    if (store->held > 0)
        add(found, PROBLEM_WARNING, NULL,
            "%" PRId64 " samples from live sources wait in memory for the disk.", store->held);
    if (store->lost > 0)
        add(found, PROBLEM_WARNING, NULL,
            "%" PRId64 " samples from live sources could not be stored.", store->lost);
    if (store->damaged_folder)
        add(found, PROBLEM_WARNING, NULL,
            "A damaged database has been moved to %s; %" PRId64
            " samples have been copied from it.",
            store->damaged_folder, store->salvaged);
    char text[LOST_BLOCK_TEXT_SIZE];
    for (size_t i = store->lost_block_count - store->new_lost_blocks; i < store->lost_block_count;
         i++)
        add(found, PROBLEM_WARNING, NULL, "A damaged block has cost %s; check the disk.",
            lost_block_describe(&store->lost_blocks[i], text));
    if (store->rescues > 0)
        add(found, PROBLEM_WARNING, NULL,
            "The database was removed or replaced while in use, and has been written again.");
    if (store->advice && store->pruned == 0)
        add(found, PROBLEM_WARNING, NULL,
            "The store is filling up, and will then remove old samples. %s", store->advice);
}

static void check_source(struct problems *found, const struct source_status *source)
{
    if (source->state == SOURCE_FAILED)
        add(found, PROBLEM_ERROR, NULL, "%s: %s", source->name, source->detail);
    else if (source->rejected.count > 0 && source->samples == 0)
        add(found, PROBLEM_WARNING, NULL, "%s has rejected all that came: %s", source->name,
            source->rejected.message);
    for (size_t i = 0; i < SOURCE_WARNINGS; i++)
        if (*source->warnings[i])
            add(found, PROBLEM_WARNING, NULL, "%s: %s", source->name, source->warnings[i]);
}

static void check_daemon(struct problems *found, const struct status *status)
{
    for (enum limit limit = 0; limit < LIMITS; limit++)
        if (status->limits_reached & 1U << limit)
            add(found, PROBLEM_WARNING, NULL, "%s", limit_describe(limit));
    if (*status->clock_doubt)
        add(found, PROBLEM_WARNING, NULL, "The clock is in doubt: %s.", status->clock_doubt);
    if (status->reload_failure.code != ERROR_NONE)
        add(found, PROBLEM_WARNING, NULL, "The last reload changed nothing: %s",
            status->reload_failure.message);
    for (enum tanhd_backend backend = 0; backend < TANHD_BACKENDS; backend++) {
        const struct tanhd_error *reason = &status->failed_backends.of[backend];
        if (reason->code != TANHD_OK) {
            add(found, PROBLEM_WARNING, NULL, "Training does without %s: %s",
                tanhd_backend_name(backend), reason->message);
            break;
        }
    }
}

/* The message lists every input that is missing, and they mostly go together. */
static void check_prediction(struct problems *found, const struct model_status *model)
{
    if (model_status_can_predict(model))
        return;
    const char *message = model->prediction_failure.message, *next = strstr(message, "), ");
    const size_t length = next ? (size_t)(next + 1 - message) : strlen(message);
    add(found, PROBLEM_WARNING, model, "%s cannot predict now: %.*s%s", model->name, (int)length,
        message, next ? ", and more" : "");
}

static void check_skill(struct problems *found, const struct model_status *model)
{
    const struct feature_spec *spec = model->version->spec;
    for (size_t t = 0; t < model->target_count; t++) {
        const struct skill *skill = model_status_skill(model, t);
        if (skill->verdict == SKILL_NO_BETTER) {
            add(found, PROBLEM_WARNING, model, "%s predicts %s no better than %s.", model->name,
                spec->targets[t].name, output_type(spec)->words->baselines[skill->baseline].method);
            return;
        }
    }
}

/* The first few of many names: "a, b, c and 4 more". Start from {0}. */
struct name_list {
    char text[FEW_NAMES * (NAME_SIZE + 2) + 32];
    size_t count;
};

static void list_name(struct name_list *list, const char *name)
{
    if (list->count++ < FEW_NAMES)
        text_append(list->text, sizeof list->text, "%s%s", list->count > 1 ? ", " : "", name);
}

static const char *end_list(struct name_list *list)
{
    if (list->count > FEW_NAMES)
        text_append(list->text, sizeof list->text, " and %zu more", list->count - FEW_NAMES);
    return list->text;
}

static void check_unlearned(struct problems *found, const struct model_status *model)
{
    const struct monitor *learned = model->version->bundle->monitor;
    struct name_list names = {0}, inputs = {0};
    for (size_t i = 0; i < learned->count; i++)
        if (!learned->channels[i].is_learned)
            list_name(i < learned->first_watched ? &inputs : &names,
                      model->version->spec->features[i].name);
    if (inputs.count > 0)
        add(found, PROBLEM_WARNING, model,
            "%s does without %s among its inputs, for lack of samples to learn from. Check the "
            "name and the sensor.",
            model->name, end_list(&inputs));
    if (names.count > 0)
        add(found, PROBLEM_WARNING, model,
            "%s does not watch %s, for lack of samples to learn from. Check the name and the "
            "sensor; a later round takes in what has enough.",
            model->name, end_list(&names));
}

static void check_sensors(struct problems *found, const struct model_status *model)
{
    const struct row_score *row = model->monitor.row;
    char since[TIME_TEXT_SIZE];
    if (model->cannot_score) {
        add(found, PROBLEM_ERROR, model,
            "%s cannot score its rows, and keeps trying; the log says why.", model->name);
        return;
    }
    if (model->is_silent) {
        const int64_t newest = row ? row->time : model->version->bundle->stats->through;
        add(found, PROBLEM_WARNING, model,
            "%s has had nothing to score since %.19sZ. Check that its sensors still send%s; "
            "\"tanhctl channels\" shows when each last did.",
            model->name, time_format(newest, since),
            model->version->spec->when ? ", also those of its condition" : "");
        return;
    }
    if (!row || row->missing_count == 0 || model_status_is_idle(model))
        return;
    struct name_list names = {0};
    for (size_t i = 0; i < row->missing_count; i++)
        list_name(&names, row->missing[i]);
    add(found, PROBLEM_WARNING, model,
        "%s has no fresh value of %s, and goes on watching the rest. Check %s; one that reports "
        "seldom needs a longer hold.",
        model->name, end_list(&names), names.count == 1 ? "the sensor" : "those sensors");
}

static void check_model(struct problems *found, const struct model_status *model)
{
    const struct error *failure = model->last_round.failure;
    char since[TIME_TEXT_SIZE];
    if (model->open_mark)
        add(found, PROBLEM_WARNING, model,
            "%s learns nothing while mark %" PRId64
            " is open, as it has been since %.19sZ. End it with \"tanhctl mark --end %" PRId64
            "\".",
            model->name, model->open_mark, time_format(model->open_mark_from, since),
            model->open_mark);
    if (*model->delay)
        add(found, PROBLEM_WARNING, model, "%s", model->delay);
    if (model->shortfall)
        add(found, PROBLEM_WARNING, model, "%s %s.", model->name, model->shortfall);
    if (model->is_losing_rows)
        add(found, PROBLEM_WARNING, model,
            "%s is losing its oldest rows to pruning; raise [store] max_size, or shorten its "
            "window.",
            model->name);
    if (model->mismatch)
        add(found, PROBLEM_WARNING, model, "%s %s.", model->name, model->mismatch);
    if (model->monitor.is_learning) {
        add(found, failure ? PROBLEM_ERROR : PROBLEM_WARNING, model,
            "%s is learning what is normal, and can raise no alarm yet; it is waiting for %s",
            model->name, model->waiting.text);
        return;
    }
    if (model_status_is_borrowed(model)) {
        add(found, failure ? PROBLEM_ERROR : PROBLEM_WARNING, model,
            "%s has no version yet, so its model is borrowed from its peers; it is waiting for %s",
            model->name, model->waiting.text);
        check_prediction(found, model);
        return;
    }
    if (!model->version) {
        add(found, failure ? PROBLEM_ERROR : PROBLEM_WARNING, model,
            "%s has no version yet; it is waiting for %s", model->name, model->waiting.text);
        return;
    }
    if (model->is_monitor) {
        check_sensors(found, model);
        check_unlearned(found, model);
    } else {
        check_prediction(found, model);
    }
    if (failure)
        add(found, PROBLEM_ERROR, model, "The last round of %s failed: %s", model->name,
            failure->message);
    for (enum trouble trouble = 0; trouble < TROUBLES; trouble++) {
        char text[DIAGNOSIS_TEXT_SIZE];
        if (model->diagnosis.has[trouble])
            add(found, PROBLEM_WARNING, model, "%s",
                diagnosis_describe(&model->diagnosis, trouble, model->name, model->version->bundle,
                                   text));
    }
    /* No row can change these two at a standstill, so they wait for the next run. */
    if (model->drifting && !model_status_is_idle(model))
        add(found, PROBLEM_WARNING, model,
            "%s is drifting: its error has stayed far above what was expected.", model->name);
    if (!model_status_is_idle(model))
        check_skill(found, model);
    if (model->outdated)
        add(found, PROBLEM_WARNING, model,
            "%s is outdated, since the configuration has changed; it is waiting for %s",
            model->name, model->waiting.text);
}

/* A summary speaks of monitors if there is nothing else. */
static const struct summary_words {
    const char *noun, *none_works, *one_works, *one_does_not, *several_work;
} model_words = {"model", "Not predicting", "can predict now", "cannot predict now",
                 "can predict now"},
  monitor_words = {"monitor", "Not watching", "is watching", "gets no samples", "are watching"};

static void summarise(struct problems *found, const struct status *status)
{
    const size_t models = status->model_count;
    const struct summary_words *words = &monitor_words;
    size_t predicting = 0, idle = 0;
    for (const struct model_status *model = status->models;
         model != ARRAY_END(status->models, models); model++) {
        predicting += model_status_can_predict(model);
        idle += model_status_is_idle(model);
        if (!model->is_monitor)
            words = &model_words;
    }
    const char *verdict = "Working";
    if (found->totals[PROBLEM_ERROR] > 0)
        verdict = "Something is failing";
    else if (models == 0)
        verdict = "Running";
    else if (predicting == 0)
        verdict = words->none_works;
    else if (found->totals[PROBLEM_WARNING] > 0)
        verdict = "Working, with warnings";

    const char *link = found->totals[PROBLEM_ERROR] > 0 && predicting > 0 ? ", though" : ":";
    char *text = found->summary;
    const size_t size = sizeof found->summary;
    if (models == 0)
        snprintf(text, size, "%s. No model is configured.", verdict);
    else if (models == 1 && idle == 1)
        snprintf(text, size, "%s%s the %s is idle.", verdict, link, words->noun);
    else if (idle > 0)
        snprintf(text, size, "%s%s %zu of %zu %ss %s, and %zu %s idle.", verdict, link,
                 predicting - idle, models, words->noun, words->several_work, idle,
                 idle == 1 ? "is" : "are");
    else if (models == 1 && status->models[0].monitor.is_learning)
        snprintf(text, size, "%s%s the monitor is still learning.", verdict, link);
    else if (models == 1)
        snprintf(text, size, "%s%s the %s %s.", verdict, link, words->noun,
                 predicting ? words->one_works : words->one_does_not);
    else
        snprintf(text, size, "%s%s %zu of %zu %ss %s.", verdict, link, predicting, models,
                 words->noun, words->several_work);
}

struct problems problems_find(const struct status *status)
{
    struct problems found = {0};
    check_store(&found, &status->store);
    for (size_t i = 0; i < status->source_count; i++)
        check_source(&found, &status->sources[i]);
    check_daemon(&found, status);
    for (size_t i = 0; i < status->model_count; i++)
        check_model(&found, &status->models[i]);
    summarise(&found, status);
    return found;
}

void problems_free(struct problems *problems)
{
    for (size_t i = 0; i < problems->count; i++)
        free(problems->items[i].message);
    free(problems->items);
}

void problems_write(struct json_writer *writer, const struct status *status)
{
    struct problems problems = problems_find(status);
    json_writer_text(writer, "summary", problems.summary);
    json_writer_open(writer, "problems", '[');
    for (size_t i = 0; i < problems.count; i++) {
        const struct problem *problem = &problems.items[i];
        json_writer_open(writer, NULL, '{');
        json_writer_text(writer, "level", problem_level_names[problem->level]);
        if (problem->model)
            json_writer_text(writer, "model", problem->model->name);
        json_writer_value(writer, "message", message_text(problem->message));
        json_writer_close(writer, "}");
    }
    json_writer_close(writer, "]");
    problems_free(&problems);
}
