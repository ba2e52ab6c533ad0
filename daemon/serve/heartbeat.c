#include "serve/heartbeat.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/times.h"
#include "loop/clock.h"
#include "loop/service.h"
#include "serve/model.h"

#define STATUS_EVERY (10 * SECOND)
#define BEATS_IN_A_WATCHDOG 3

/* The worst news comes first, as the line may be cut. */
static void send_status(const struct daemon *daemon)
{
    size_t serving = 0;
    for (size_t i = 0; i < daemon->settings->model_count; i++)
        serving += daemon->models[i]->served != NULL;
    const bool refuses = daemon->store_failure.code != ERROR_NONE;
    const bool is_outdated = daemon->reload_failure.code != ERROR_NONE;
    char text[1000];
    snprintf(text, sizeof text,
             "%s%.300s%s%s%.300s%s%s%zu of %zu models serving, %" PRId64 " samples",
             refuses ? "Refusing samples: " : "", refuses ? daemon->store_failure.message : "",
             refuses ? ". " : "", is_outdated ? "Kept the old configuration: " : "",
             is_outdated ? daemon->reload_failure.message : "", is_outdated ? ". " : "",
             clock_is_trusted() ? "" : "The clock is in doubt. ", serving,
             daemon->settings->model_count, daemon->catalog.samples);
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

void heartbeat_start(struct daemon *daemon)
{
    service_warn_of_unused_sockets();
    if (!service_is_watched())
        return;
    uv_timer_init(&daemon->loop, &daemon->heartbeat);
    daemon->heartbeat.data = daemon;
    beat(&daemon->heartbeat);
    service_notify("READY=1");
}

void heartbeat_begin_reload(struct daemon *daemon)
{
    char state[64];
    snprintf(state, sizeof state, "RELOADING=1\nMONOTONIC_USEC=%" PRId64,
             clock_monotonic() / MICROSECOND);
    if (!daemon->stopping)
        service_notify(state);
}

void heartbeat_end_reload(struct daemon *daemon, const struct error *failure)
{
    daemon->reload_failure = failure ? *failure : (struct error){0};
    if (daemon->stopping)
        return;
    send_status(daemon);
    service_notify("READY=1");
}
