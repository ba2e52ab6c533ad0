#include "sources/sources.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/times.h"
#include "loop/log.h"
#include "loop/mailbox.h"
#include "sources/modbus_poller.h"

#define THREAD_EXIT_TIMEOUT SECOND

extern const struct source_driver line_socket_driver, http_driver, mqtt_driver, modbus_driver,
    sysfs_driver;

/* Every kind of source, in the order in which they start, stop and appear in `status`. */
static const struct source_driver *const drivers[] = {
    &line_socket_driver, &http_driver,     &mqtt_driver,
    &modbus_driver,      &waveform_driver, &sysfs_driver,
};

static void on_room(void *context)
{
    const struct sources *sources = context;
    for (struct source *source = sources->running; source; source = source->next) {
        if (source->driver->resume)
            source->driver->resume(source);
    }
}

static struct source *start_source(struct sources *sources, const struct source_driver *driver,
                                   const struct source_section *section, struct error *err)
{
    struct source *source = calloc_or_error(1, driver->size, err);
    if (!source)
        return NULL;
    source_init(source, sources->intake, driver->name, section->name);
    source->driver = driver;
    source->section = *section;
    if (driver->start(source, &sources->environment, err)) {
        driver->stop(source);
        return NULL;
    }
    return source;
}

/* Takes the source that runs with just these settings out of the list, if there is one. */
static struct source *take_matching(struct source **list, const struct source_driver *driver,
                                    const struct source_section *section)
{
    for (; *list; list = &(*list)->next) {
        struct source *source = *list;
        if (source->driver == driver &&
            strcmp(source->section.signature, section->signature) == 0) {
            *list = source->next;
            return source;
        }
    }
    return NULL;
}

void sources_stop(struct sources *sources)
{
    while (sources->running) {
        struct source *source = sources->running;
        sources->running = source->next;
        source->driver->stop(source);
    }
}

/* Stops the sources that the settings no longer ask for as they are. Returns a list of the rest. */
static struct source *stop_changed(struct sources *sources, const struct settings *settings)
{
    struct source *unchanged = NULL;
    struct source_section section;
    for (size_t d = 0; d < ARRAY_LENGTH(drivers); d++) {
        for (size_t i = 0; drivers[d]->find_section(settings, i, &section); i++) {
            struct source *source = take_matching(&sources->running, drivers[d], &section);
            if (!source)
                continue;
            source->section = section;
            source->next = unchanged;
            unchanged = source;
        }
    }
    sources_stop(sources);
    return unchanged;
}

/* Makes the running sources match the settings. The old stop before the new start, since they may
 * want the same port. Fails only for a required source, which no reload restarts. */
static int apply_settings(struct sources *sources, struct error *err)
{
    const struct settings *settings = *sources->intake->host.settings;
    struct source *unchanged = stop_changed(sources, settings);
    struct source **end = &sources->running;
    struct source_section section;
    for (size_t d = 0; d < ARRAY_LENGTH(drivers); d++) {
        const struct source_driver *driver = drivers[d];
        for (size_t i = 0; driver->find_section(settings, i, &section); i++) {
            struct source *source = take_matching(&unchanged, driver, &section);
            if (!source)
                source = start_source(sources, driver, &section, err);
            else if (driver->reload)
                driver->reload(source);

            if (source) {
                source->next = NULL;
                *end = source;
                end = &source->next;
            } else if (driver->is_required) {
                return -1;
            } else if (section.name) {
                log_error("%s %s: %s", driver->name, section.name, err->message);
            } else {
                log_error("%s: %s", driver->name, err->message);
            }
        }
    }
    return 0;
}

int sources_start(struct sources *sources, struct intake *intake, const char *socket,
                  const char *state, struct error *err)
{
    sources->environment = (struct source_environment){
        socket, state, &sources->http_handler, sources->mqtt_handlers, &sources->modbus_handler};
    sources->intake = intake;
    intake->on_room = on_room;
    intake->room_context = sources;
    source_init(&sources->socket, sources->intake, "socket", NULL);
    source_set_state(&sources->socket, SOURCE_LISTENING, socket);
    return apply_settings(sources, err);
}

void sources_reconfigure(struct sources *sources)
{
    struct error ignored;
    apply_settings(sources, &ignored);
}

void sources_await_threads(void)
{
    modbus_pollers_await_writes();
    mailbox_await_threads(THREAD_EXIT_TIMEOUT);
}

const struct source_status *sources_status(const struct sources *sources, size_t index)
{
    if (index == 0)
        return &sources->socket.status;
    const struct source *source = sources->running;
    while (source && --index > 0)
        source = source->next;
    return source ? &source->status : NULL;
}

struct waveform *sources_next_waveform(const struct sources *sources, const struct waveform *last)
{
    struct source *source = last ? ((const struct source *)last)->next : sources->running;
    while (source && source->driver != &waveform_driver)
        source = source->next;
    return (struct waveform *)source;
}

struct waveform *sources_find_waveform(const struct sources *sources, const char *name,
                                       struct error *err)
{
    struct waveform_choice choice;
    if (name_check(name, err) ||
        waveform_choose(&(*sources->intake->host.settings)->waveform_specs, name, &choice, err))
        return NULL;
    for (struct waveform *each = NULL; (each = sources_next_waveform(sources, each));)
        if (name_equal(waveform_spec_of(each)->name, name))
            return each;
    error_set(err, ERROR_BAD_REQUEST, "the waveform \"%s\" is not running", name);
    return NULL;
}

json_t *sources_report(const struct sources *sources)
{
    json_t *report = json_object();
    const struct source_status *status;
    for (size_t i = 0; (status = sources_status(sources, i)); i++)
        json_object_set_new(report, status->name, source_status_to_json(status));
    return report;
}
