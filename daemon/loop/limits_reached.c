#include "loop/limits_reached.h"

#include "base/times.h"
#include "loop/clock.h"
#include "loop/log.h"

#define RECENT (10 * MINUTE)

static int64_t recent_until[LIMITS];

const char *limit_describe(enum limit limit)
{
    static const char *const texts[LIMITS] = {
        [LIMIT_OF_CLIENTS] =
            "The main socket is at its limit of clients, and refuses more. Look for a "
            "program that opens connections and never closes them.",
        [LIMIT_OF_INGEST_CLIENTS] =
            "ingest.sock is at its limit of clients, and refuses more. Look for a "
            "sender that opens connections and never closes them.",
        [LIMIT_OF_HTTP_CONNECTIONS] =
            "HTTP is at its limit of connections, and refuses more. Let each "
            "sender use one connection, or close it after a request.",
        [LIMIT_OF_CLIENT_MEMORY] =
            "Clients are at their limit of memory, so some have been refused or "
            "dropped. Look for a program that does not read its replies.",
        [LIMIT_OF_BACKLOG] =
            "Writes are at the limit of what may wait for the disk, and some have been "
            "refused. Send samples more slowly, or use a faster disk.",
        [LIMIT_OF_CHANNELS] =
            "The store is at its limit of channels, and refuses new ones. Look for a "
            "sender that makes up names, erase channels, or raise [store] max_size.",
    };
    return texts[limit];
}

void limit_note_reached(enum limit limit)
{
    if (clock_monotonic() >= recent_until[limit])
        log_warning("%s", limit_describe(limit));
    recent_until[limit] = clock_monotonic() + RECENT;
}

unsigned limits_recently_reached(void)
{
    unsigned limits = 0;
    for (enum limit limit = 0; limit < LIMITS; limit++)
        limits |= clock_monotonic() < recent_until[limit] ? 1U << limit : 0;
    return limits;
}
