/* The `erase` operation. */
#include <inttypes.h>

#include "base/times.h"
#include "loop/log.h"
#include "serve/call.h"
#include "serve/removal.h"
#include "serve/rounds.h"
#include "serve/watch.h"

/* Models that learned from the samples train again, as after an import. */
static void take_effect(struct daemon *daemon, const struct removal *removal)
{
    char from[TIME_TEXT_SIZE], to[TIME_TEXT_SIZE];
    log_info("erased %" PRId64 " samples of %s, from %s to %s", removal->count,
             removal->channel->name, time_format(removal->from, from),
             time_format(removal->to, to));
    watch_note_change(daemon, removal->from);
    rounds_end_import(daemon);
    rounds_reconsider(daemon);
}

static void end(const struct removal *removal, const struct error *failure)
{
    struct call *call = removal->context;
    if (removal->count > 0)
        take_effect(call->daemon, removal);
    if (failure)
        call_fail(call, failure);
    else
        call_reply(call, json_pack("{s:s, s:I}", "channel", removal->channel->name, "erased",
                                   (json_int_t)removal->count));
}

static int start(struct call *call, struct error *err)
{
    struct daemon *daemon = call->daemon;
    struct removal removal = {.done = end, .context = call};
    if (fields_read_span(call->request, &removal.from, &removal.to, err))
        return -1;
    if (daemon->upkeep.salvage.run)
        return error_set(
            err, ERROR_BUSY,
            "samples are being copied from a damaged database; erase when that is over");
    removal.channel = catalog_expect(&daemon->catalog, call_text(call, "channel"), err);
    if (!removal.channel)
        return -1;
    intake_flush(&daemon->sources.intake);
    return removal_start(daemon, &removal, err);
}

const struct operation erase_operation = {
    .name = "erase",
    .fields = (const struct field[]){{"channel", FIELD_TEXT, true},
                                     {"from", FIELD_TIME, true},
                                     {"to", FIELD_TIME, true},
                                     {0}},
    .privileged = true,
    .start = start,
};
