/* The `erase` operation. */
#include <inttypes.h>

#include "base/times.h"
#include "loop/log.h"
#include "ops/operations.h"

static void end(const struct removal *removal, const struct error *failure)
{
    char from[TIME_TEXT_SIZE], to[TIME_TEXT_SIZE];
    if (removal->count > 0)
        log_info("erased %" PRId64 " samples of %s, from %s to %s", removal->count,
                 removal->channel->name, time_format(removal->from, from),
                 time_format(removal->to, to));
    if (failure)
        request_fail(removal->context, failure);
    else
        request_reply(removal->context, json_pack("{s:s, s:I}", "channel", removal->channel->name,
                                                  "erased", (json_int_t)removal->count));
}

static int start(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    struct removal removal = {.done = end, .context = request};
    if (schema_read_span(request->fields, &removal.from, &removal.to, err))
        return -1;
    if (services->housekeeping->salvage.run)
        return error_set(
            err, ERROR_BUSY,
            "samples are being copied from a damaged database; erase when that is over");
    removal.channel =
        samples_expect_channel(services->samples, request_text(request, "channel"), err);
    if (!removal.channel)
        return -1;
    intake_flush(&services->samples->intake);
    return samples_remove(services->samples, &removal, err);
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
