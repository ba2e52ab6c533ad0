#include "sources/sink.h"

#include <inttypes.h>

#include "base/times.h"

#define EARLIEST (1100 * DAY) /* 1973. Any count of the present in a larger unit is smaller. */

static const char *unit_name(int64_t unit)
{
    return unit == 1             ? "nanoseconds (ns)"
           : unit == MICROSECOND ? "microseconds (us)"
           : unit == MILLISECOND ? "milliseconds (ms)"
           : unit == SECOND      ? "seconds (s)"
           : unit == MINUTE      ? "minutes (m)"
                                 : "hours (h)";
}

int sink_check_time(const struct sink *sink, int64_t time, struct error *err)
{
    char dated[TIME_TEXT_SIZE], shown[TIME_TEXT_SIZE];
    if (time > sink->latest)
        return error_set(
            err, ERROR_BAD_REQUEST,
            "it is dated %s, ahead of the clock (%s); check the sender's clock and time zone",
            time_format(time, dated),
            time_format(sink->now - time_phase(sink->now, SECOND), shown));
    /* A computer that has booted in 1970 still takes the samples of its own programs. */
    if ((time < EARLIEST && time < sink->now - DAY) || !time_is_in_range(time))
        return error_set(err, ERROR_BAD_REQUEST, "it is dated %s; set the sender's clock",
                         time_format(time, dated));
    return 0;
}

int sink_read_epoch(const struct sink *sink, int64_t count, int64_t unit, int64_t *time,
                    struct error *err)
{
    const bool overflows = __builtin_mul_overflow(count, unit, time);
    if (!overflows && sink_check_time(sink, *time, err) == 0)
        return 0;
    const int64_t likely = time_likely_unit((double)count);
    if (likely && likely != unit)
        return error_set(err, ERROR_BAD_REQUEST,
                         "the timestamp %" PRId64 " looks like %s, but %s are expected", count,
                         unit_name(likely), unit_name(unit));
    if (overflows)
        return error_set(err, ERROR_BAD_REQUEST, "the timestamp %" PRId64 " is out of range as %s",
                         count, unit_name(unit));
    return -1;
}
