/* Keeps systemd informed from the loop, so that a loop that hangs gets the daemon restarted. */
#ifndef APP_HEARTBEAT_H
#define APP_HEARTBEAT_H

#include "models/registry.h"
#include "samples/samples.h"

/* Set the first two, and leave the rest zero. */
struct heartbeat {
    const struct registry *registry;
    const struct samples *samples;
    struct error reload_failure; /* Of the last one. For others to read. */
    uv_timer_t timer;
};

/* Says that the daemon is ready, and from then on feeds the watchdog and renews the status line. */
void heartbeat_start(struct heartbeat *heartbeat);
void heartbeat_begin_reload(const struct heartbeat *heartbeat);
void heartbeat_end_reload(struct heartbeat *heartbeat, const struct error *failure);

#endif
