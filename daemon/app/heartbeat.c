#include "app/heartbeat.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/times.h"
#include "loop/clock.h"
#include "loop/service.h"

#define STATUS_EVERY (10 * SECOND)
#define BEATS_IN_A_WATCHDOG 3

/* One is named, which leaves room for the rest of the line. */
static void describe_alarms(const struct registry *registry, char *text, size_t size)
{
    size_t count = 0;
    for (size_t i = 0; i < registry->count; i++) {
        const struct stored_alarm *open = registry->models[i]->monitor.alarm;
        if (open && count++ == 0)
            text_append(text, size, "Alarm %" PRId64 " of %.80s, on %.80s. ", open->number,
                        open->model, open->alarm.channels[0].name);
    }
    if (count > 1)
        text_append(text, size, "%zu alarms are open. ", count);
}

/* The worst news comes first, as the line may be cut. */
static void send_status(const struct heartbeat *heartbeat)
{
    const struct registry *registry = heartbeat->registry;
    char text[1000] = "";
    describe_alarms(registry, text, sizeof text);
    if (heartbeat->samples->failure.code != ERROR_NONE)
        text_append(text, sizeof text, "Refusing samples: %.300s. ",
                    heartbeat->samples->failure.message);
    if (heartbeat->reload_failure.code != ERROR_NONE)
        text_append(text, sizeof text, "Kept the old configuration: %.300s. ",
                    heartbeat->reload_failure.message);
    if (!clock_is_trusted())
        text_append(text, sizeof text, "The clock is in doubt. ");
    size_t serving = 0;
    for (size_t i = 0; i < registry->count; i++)
        serving += registry->models[i]->serving && !registry->models[i]->monitor.is_learning;
    text_append(text, sizeof text, "%zu of %zu models serving, %" PRId64 " samples", serving,
                registry->count, heartbeat->samples->catalog.samples);
    service_set_status(text);
}

static void beat(uv_timer_t *timer)
{
    const int64_t watchdog = service_watchdog() / BEATS_IN_A_WATCHDOG;
    if (watchdog > 0)
        service_notify("WATCHDOG=1");
    send_status(timer->data);
    clock_set_timer(timer, beat, watchdog > 0 && watchdog < STATUS_EVERY ? watchdog : STATUS_EVERY);
}

void heartbeat_start(struct heartbeat *heartbeat)
{
    service_warn_of_unused_sockets();
    if (!service_is_watched())
        return;
    uv_timer_init(heartbeat->samples->loop, &heartbeat->timer);
    heartbeat->timer.data = heartbeat;
    beat(&heartbeat->timer);
    service_notify("READY=1");
}

void heartbeat_begin_reload(const struct heartbeat *heartbeat)
{
    char state[64];
    snprintf(state, sizeof state, "RELOADING=1\nMONOTONIC_USEC=%" PRId64,
             clock_monotonic() / MICROSECOND);
    if (!heartbeat->samples->stopping)
        service_notify(state);
}

void heartbeat_end_reload(struct heartbeat *heartbeat, const struct error *failure)
{
    heartbeat->reload_failure = failure ? *failure : (struct error){0};
    if (heartbeat->samples->stopping)
        return;
    send_status(heartbeat);
    service_notify("READY=1");
}
