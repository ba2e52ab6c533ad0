/* Turns the reports of one section's poller into samples and a status, and answers its questions.
 * The values that it writes come from the loop in every cycle, so they stop if the loop hangs. */
#include "sources/modbus.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "loop/clock.h"
#include "sources/modbus_poller.h"
#include "sources/source.h"

_Static_assert(MODBUS_TROUBLES <= SOURCE_WARNINGS,
               "each kind of trouble has a place in the status");

struct modbus {
    struct source source;
    const struct modbus_handler *handler;
    struct mailbox *mailbox;
    struct modbus_poller *poller;
    bool *is_in_gap; /* For each read. */
    bool has_reported;
};

static void show_state(struct modbus *modbus, enum source_state state)
{
    const struct modbus_settings *device = modbus->source.section.settings;
    char detail[MODBUS_URL_SIZE + 32];
    snprintf(detail, sizeof detail, "unit %u on %s", device->unit, device->url.line);
    source_set_state(&modbus->source, state, detail);
}

/* One gap keeps the last reading from being carried forward, however long the device is away. */
static void take_readings(struct modbus *modbus, const struct modbus_report *report)
{
    const struct modbus_settings *device = modbus->source.section.settings;
    struct sink *sink = source_sink(&modbus->source, clock_wall());
    for (size_t i = 0; i < device->read_count; i++) {
        const bool is_gap = !isfinite(report->readings[i]);
        if (is_gap && modbus->is_in_gap[i])
            continue;
        const struct sample sample = {report->time, is_gap ? SAMPLE_GAP : SAMPLE_NUMBER,
                                      is_gap ? 0 : report->readings[i], NULL};
        struct error err;
        if (sink->take(sink, device->reads[i].channel, &sample, &err))
            sink->reject(sink, device->reads[i].channel, &err);
        else
            modbus->is_in_gap[i] = is_gap;
    }
}

static void take_reports(void *context)
{
    struct modbus *modbus = context;
    const struct modbus_settings *device = modbus->source.section.settings;
    for (struct modbus_report *report;
         (report = (struct modbus_report *)mailbox_take(modbus->mailbox)); free(report)) {
        take_readings(modbus, report);
        /* With nothing to read, the first report comes before any request. */
        if (*report->failure)
            source_set_state(&modbus->source, SOURCE_FAILED, report->failure);
        else if (device->read_count > 0 || modbus->has_reported)
            show_state(modbus, SOURCE_CONNECTED);
        modbus->has_reported = true;
        for (unsigned kind = 0; kind < MODBUS_TROUBLES; kind++)
            source_warn(&modbus->source, kind, report->troubles[kind]);
        if (report->wants_values)
            modbus->handler->evaluate(modbus->handler->context, device,
                                      modbus_poller_values(modbus->poller), modbus_poller_answer,
                                      modbus->poller);
    }
}

static bool find_section(const struct settings *settings, size_t index,
                         struct source_section *section)
{
    if (index >= settings->device_count)
        return false;
    const struct modbus_settings *device = &settings->devices[index];
    *section = (struct source_section){device->name, device->signature, device};
    return true;
}

static int start(struct source *source, const struct source_environment *environment,
                 struct error *err)
{
    struct modbus *modbus = (struct modbus *)source;
    const struct modbus_settings *device = source->section.settings;
    show_state(modbus, SOURCE_CONNECTING);
    modbus->handler = environment->modbus;
    modbus->is_in_gap = calloc_or_error(device->read_count + 1, sizeof *modbus->is_in_gap, err);
    if (!modbus->is_in_gap)
        return -1;
    modbus->mailbox = mailbox_open(source->intake->host.loop, take_reports, modbus, err);
    if (!modbus->mailbox)
        return -1;
    modbus->poller = modbus_poller_start(modbus->mailbox, device, err);
    return modbus->poller ? 0 : -1;
}

static void stop(struct source *source)
{
    struct modbus *modbus = (struct modbus *)source;
    mailbox_close(modbus->mailbox);
    modbus_poller_stop(modbus->poller);
    for (struct mailbox_message *report;
         modbus->mailbox && (report = mailbox_take(modbus->mailbox)); free(report))
        take_readings(modbus, (struct modbus_report *)report);
    free(modbus->is_in_gap);
    free(modbus);
}

const struct source_driver modbus_driver = {
    .name = "modbus",
    .size = sizeof(struct modbus),
    .find_section = find_section,
    .start = start,
    .stop = stop,
};
