#include "waveform/blocks.h"

#include <math.h>
#include <string.h>

#include "base/times.h"

/* A time in seconds is read to the microsecond. So little is no reason to move the blocks, whose
 * ends would then fall on either side of a step's end by chance. */
#define ROUNDING MICROSECOND

static int64_t time_after(const struct block_cutter *cutter, uint64_t samples)
{
    return time_add(cutter->origin, waveform_duration(cutter->spec->rate, samples));
}

static int end_block(struct block_cutter *cutter, int64_t end, struct error *err)
{
    const struct waveform_block block = {end, cutter->is_spoilt ? NULL : cutter->samples,
                                         cutter->follows};
    cutter->follows = !cutter->is_spoilt;
    cutter->is_spoilt = false;
    cutter->filled = 0;
    return cutter->visit(cutter->context, &block, err);
}

/* A parcel that begins inside the unfinished block spoils just that, and later blocks keep their
 * places. Any other begins a new block, so a sensor may send a block now and then. */
static int bridge_hole(struct block_cutter *cutter, struct error *err)
{
    const struct waveform_spec *spec = cutter->spec;
    const double place = round((double)cutter->filled + (double)cutter->hole * spec->rate / SECOND);
    cutter->follows = false;
    if (cutter->filled > 0 && place > 0 && place < (double)spec->length) {
        cutter->filled = (size_t)place;
        cutter->is_spoilt = true;
        return 0;
    }
    cutter->is_spoilt = (cutter->filled > 0 && place != 0) || place >= (double)spec->length;
    if (cutter->is_spoilt)
        return end_block(cutter,
                         time_after(cutter, cutter->counted + spec->length - cutter->filled), err);
    cutter->filled = 0;
    return 0;
}

int block_cutter_add(struct block_cutter *cutter, const struct parcel *parcel, struct error *err)
{
    const struct waveform_spec *spec = cutter->spec;
    const int64_t slack = time_later(waveform_duration(spec->rate, 1) / 2, ROUNDING);
    const int64_t late = time_add(parcel->time, -time_after(cutter, cutter->counted));
    const bool follows = late <= time_later(slack, parcel->may_be_late) &&
                         late >= -time_later(slack, parcel->may_be_early);
    cutter->hole = cutter->has_begun && !follows ? late : 0;
    if (cutter->hole && bridge_hole(cutter, err))
        return -1;
    if (!cutter->has_begun || late > ROUNDING || late < -ROUNDING) {
        cutter->origin = parcel->time;
        cutter->counted = 0;
    }
    cutter->has_begun = true;

    for (size_t taken = 0; taken < parcel->count;) {
        const size_t room = spec->length - cutter->filled, left = parcel->count - taken;
        const size_t count = left < room ? left : room;
        memcpy(cutter->samples + cutter->filled, parcel->samples + taken, count * sizeof(float));
        taken += count;
        cutter->filled += count;
        cutter->counted += count;
        if (count == room && end_block(cutter, time_after(cutter, cutter->counted), err))
            return -1;
    }
    return 0;
}
