#include "serve/upkeep.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "base/units.h"
#include "loop/clock.h"
#include "loop/log.h"
#include "protocol/message.h"
#include "serve/model.h"

#define BURST_BYTES 65536
#define TIDY_AFTER (500 * MILLISECOND)

struct ruling {
    struct store_job job;
    struct store_rules *rules;
};

static void note_set_aside(struct daemon *daemon, const char *folder)
{
    log_error("the database was damaged, and has been moved to %s; the models serve on, and what "
              "can be read of its samples is being copied to a new one",
              folder);
    catalog_empty(&daemon->catalog);
    salvage_start(daemon, folder);
}

static void note_pruned(struct daemon *daemon, struct erasure *erasure)
{
    char size[UNITS_TEXT_SIZE];
    if (daemon->upkeep.pruned == 0)
        log_info("the store has reached its max_size of %s, so old samples are being removed",
                 size_format(daemon->settings->max_size, size));
    daemon->upkeep.pruned += erasure->count;
    catalog_erase(&daemon->catalog, erasure);
    upkeep_note_memory(daemon, BURST_BYTES); /* The writer's page cache is full meanwhile. */
}

/* A full disk fails it after every commit, so only a new cause is logged. */
static void on_news(void *context, struct store_news *news, const struct error *failure)
{
    struct daemon *daemon = context;
    if (failure && strcmp(failure->message, daemon->upkeep.failure.message) != 0) {
        log_warning("the store's upkeep has failed: %s", failure->message);
        daemon->upkeep.failure = *failure;
    }
    if (news->set_aside)
        note_set_aside(daemon, news->set_aside);
    for (size_t i = 0; i < news->erasure_count; i++)
        note_pruned(daemon, &news->erasures[i]);
}

static struct store_rules *make_rules(const struct settings *settings, struct error *err)
{
    struct store_rules *rules = store_rules_create(settings->max_size, err);
    for (size_t i = 0; rules && i < settings->model_count; i++) {
        if (store_rules_add(rules, settings->models[i].rows, &settings->models[i].window, err)) {
            store_rules_free(rules);
            return NULL;
        }
    }
    return rules;
}

static void warn_of_small_disk(const struct daemon *daemon)
{
    char left[UNITS_TEXT_SIZE], size[UNITS_TEXT_SIZE];
    const int64_t disk_free = store_disk_free(daemon->store);
    if (disk_free + store_size(daemon->store) < daemon->settings->max_size)
        log_warning("the disk has only %s left, so it will be full before the store reaches its "
                    "max_size of %s and makes room by itself; lower [store] max_size",
                    size_format(disk_free, left), size_format(daemon->settings->max_size, size));
}

int upkeep_start(struct daemon *daemon, struct error *err)
{
    struct store_rules *rules = make_rules(daemon->settings, err);
    if (!rules)
        return -1;
    store_set_rules(daemon->store, rules);
    char *set_aside = store_take_set_aside(daemon->store);
    uv_timer_init(&daemon->loop, &daemon->upkeep.tidy_timer);
    daemon->writer =
        writer_start(&daemon->loop, daemon->store, &(struct writer_listener){on_news, daemon}, err);
    if (daemon->writer && set_aside)
        note_set_aside(daemon, set_aside);
    free(set_aside);
    if (!daemon->writer)
        return -1;
    expiry_start(daemon);
    warn_of_small_disk(daemon);
    return 0;
}

static int hand_over_rules(struct store_job *job, struct store *store, struct error *err)
{
    (void)err;
    struct ruling *ruling = (struct ruling *)job;
    store_set_rules(store, ruling->rules);
    ruling->rules = NULL;
    return 0;
}

static void end_ruling(struct store_job *job, const struct error *failure)
{
    struct ruling *ruling = (struct ruling *)job;
    if (ruling->rules)
        log_error("the store keeps its old limits until the next reload: %s", failure->message);
    store_rules_free(ruling->rules);
    free(ruling);
}

void upkeep_reconfigure(struct daemon *daemon)
{
    struct error err;
    struct ruling *ruling = malloc(sizeof *ruling);
    struct store_rules *rules = ruling ? make_rules(daemon->settings, &err) : NULL;
    if (rules) {
        *ruling = (struct ruling){{.run = hand_over_rules, .done = end_ruling}, rules};
        writer_submit(daemon->writer, &ruling->job);
    } else {
        log_error("the store keeps its old limits until the next reload: out of memory");
        free(ruling);
    }
    expiry_reconsider(daemon);
    warn_of_small_disk(daemon);
}

void upkeep_free(struct upkeep *upkeep)
{
    salvage_free(&upkeep->salvage);
}

static void tidy(uv_timer_t *timer)
{
    (void)timer;
    malloc_trim(0);
}

void upkeep_note_memory(struct daemon *daemon, size_t bytes)
{
    if (bytes >= BURST_BYTES && !daemon->stopping)
        clock_set_timer(&daemon->upkeep.tidy_timer, tidy, TIDY_AFTER);
}

void upkeep_report(const struct upkeep *upkeep, json_t *store)
{
    json_object_set_new(store, "pruned", json_integer(upkeep->pruned));
    json_object_set_new(store, "expired", json_integer(upkeep->expiry.removed));
    if (upkeep->salvage.folder)
        json_object_set_new(store, "damaged",
                            json_pack("{s:o, s:I, s:b}", "folder",
                                      message_text(upkeep->salvage.folder), "salvaged",
                                      (json_int_t)upkeep->salvage.samples, "salvaging",
                                      upkeep->salvage.run != NULL));
}
