#include "serve/expiry.h"

#include "base/times.h"
#include "loop/clock.h"
#include "serve/removal.h"

/* A sample may outstay its `keep` by this part of it, so that each commit removes many. */
#define OVERSTAY_PART 10
#define LONGEST_OVERSTAY HOUR
#define CHANNELS_IN_A_TURN 64 /* Matching names is slow, and this runs on the loop. */

static void on_timer(uv_timer_t *timer);

/* Half goes on waiting for a look, and half on gathering samples. */
static int64_t half_overstay(int64_t keep)
{
    return (keep / OVERSTAY_PART < LONGEST_OVERSTAY ? keep / OVERSTAY_PART : LONGEST_OVERSTAY) / 2;
}

static void look_in(struct daemon *daemon, int64_t delay)
{
    struct expiry *expiry = &daemon->upkeep.expiry;
    if (!daemon->stopping && !expiry->is_removing && settings_shortest_keep(daemon->settings) > 0)
        clock_set_timer(&expiry->timer, on_timer, delay);
}

/* A failure has been met by the commits too, which report it. The next round tries again. */
static void after_removal(const struct removal *removal, const struct error *failure)
{
    (void)failure;
    struct daemon *daemon = removal->context;
    daemon->upkeep.expiry.removed += removal->count;
    daemon->upkeep.expiry.is_removing = false;
    look_in(daemon, 0);
}

static bool start_removal(struct daemon *daemon, const struct channel *channel,
                          const struct timeline *now)
{
    const int64_t keep = channel->count > 0 ? settings_keep(daemon->settings, channel->name) : 0;
    if (keep == 0 || channel->first >= timeline_before(now, keep + half_overstay(keep)))
        return false;
    struct error err;
    const struct removal removal = {channel,
                                    INT64_MIN,
                                    timeline_before(now, keep),
                                    .is_routine = true,
                                    .done = after_removal,
                                    .context = daemon};
    return removal_start(daemon, &removal, &err) == 0;
}

static void on_timer(uv_timer_t *timer)
{
    struct daemon *daemon = timer->data;
    struct expiry *expiry = &daemon->upkeep.expiry;
    const struct catalog *catalog = &daemon->catalog;
    const struct timeline now = clock_timeline();
    for (int i = 0; i < CHANNELS_IN_A_TURN && expiry->next < catalog->count; i++) {
        expiry->is_removing = start_removal(daemon, catalog->channels[expiry->next++], &now);
        if (expiry->is_removing)
            return;
    }
    if (expiry->next < catalog->count) {
        look_in(daemon, MILLISECOND);
        return;
    }
    expiry->next = 0;
    look_in(daemon, half_overstay(settings_shortest_keep(daemon->settings)));
}

void expiry_start(struct daemon *daemon)
{
    uv_timer_init(&daemon->loop, &daemon->upkeep.expiry.timer);
    daemon->upkeep.expiry.timer.data = daemon;
    look_in(daemon, 0);
}

void expiry_reconsider(struct daemon *daemon)
{
    daemon->upkeep.expiry.next = 0;
    look_in(daemon, 0);
}
