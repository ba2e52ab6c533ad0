#include "ingest/sink.h"

#include <inttypes.h>

#include "base/times.h"
#include "base/units.h"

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

static int refuse_future(const struct sink *sink, int64_t time, int64_t ahead, struct error *err)
{
    char dated[TIME_TEXT_SIZE], shown[TIME_TEXT_SIZE], allowed[UNITS_TEXT_SIZE];
    time_format(time, dated);
    time_format(sink->now - time_phase(sink->now, SECOND), shown);
    if (ahead > 0)
        return error_set(err, ERROR_BAD_REQUEST,
                         "it is dated %s, further ahead of the clock (%s) than its [channel] "
                         "ahead = %s allows",
                         dated, shown, duration_format(ahead, allowed));
    return error_set(err, ERROR_BAD_REQUEST,
                     "it is dated %s, ahead of the clock (%s); check the sender's clock and time "
                     "zone, or for a forecast set [channel] ahead",
                     dated, shown);
}

int sink_check_time(const struct sink *sink, int64_t time, int64_t ahead, struct error *err)
{
    char dated[TIME_TEXT_SIZE];
    if (time > time_add(sink->latest, ahead))
        return refuse_future(sink, time, ahead, err);
    /* A computer that has booted in 1970 still takes the samples of its own programs. */
    if ((time < EARLIEST && time < sink->now - DAY) || !time_is_in_range(time))
        return error_set(err, ERROR_BAD_REQUEST, "it is dated %s; set the sender's clock",
                         time_format(time, dated));
    return 0;
}

int64_t sink_unit_of(int64_t count, int64_t unit)
{
    if (!unit)
        unit = time_likely_unit((double)count);
    return unit ? unit : SECOND;
}

int sink_read_epoch(const struct sink *sink, int64_t count, int64_t unit, int64_t ahead,
                    int64_t *time, struct error *err)
{
    unit = sink_unit_of(count, unit);
    const bool overflows = __builtin_mul_overflow(count, unit, time);
    if (!overflows && sink_check_time(sink, *time, ahead, err) == 0)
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
