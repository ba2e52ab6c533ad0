/* A wall clock that never repeats a time, by stepping forward and slewing back.
 *
 * The terms are NTP's. A clock *steps* when it is set, and *slews* when it runs fast or slow until
 * an offset is gone. Samples are keyed by their time, so following a step back would overwrite them
 * and make old ones look fresh. Small computers also often boot with a wrong date.
 *
 * Each reading compares the wall clock with the last time plus the monotonic time since:
 *
 * - The wall clock is ahead. The timeline follows at once. A step forward of more than
 *   SMALLEST_STEP is recorded as a *leap*, so that retention does not count it as age.
 * - It is behind. The timeline slews: it runs 5% slow until the two agree. After a step back of one
 *   hour, that takes 20 hours. If the clock shows a date before `earliest`, it has not been set and
 *   there is nothing to meet, so the timeline runs at the true pace.
 * - It is behind because a leap has been undone, as when a wrong date is corrected. Slewing might
 *   take years, and the times that the leap skipped were never used, so the timeline steps back.
 *   What it went through after the leap becomes a *used range*, which it will jump over.
 *
 * For example, the clock is set from 10:00 to 13:00, and corrected five minutes later. The timeline
 * follows both steps. When it reaches 13:00 again, it jumps past 13:05 and then slews.
 *
 * The *marks* carry this over a restart: the leaps, the used ranges, and about when the last sample
 * came. The time between two runs counts as a leap, because it cannot be told from a wrong date. So
 * does the time from `earliest` to the first run. */
#include "base/timeline.h"

#include <stdio.h>
#include <string.h>

#include "base/times.h"
#include "base/units.h"

/* A smaller offset is jitter or a leap second. It is not recorded, and costs no trust. */
#define SMALLEST_STEP (2 * SECOND)
/* While it slews, the timeline loses one second in this many. */
#define SLEW_DIVISOR 20
/* How much later than timeline_marks.newest the last sample may have come. */
#define MARK_SLACK MINUTE
/* The time before a first run may be full of imported samples. So the timeline steps back into it
 * only if that run's date was at least this far past `earliest`. */
#define LONG_FIRST_LEAP (365 * DAY)
/* A sample dated this close to the wall clock is taken to have been dated by it. */
#define MAX_SENDER_DELAY (5 * MINUTE)
/* How long a jump is reported. After one back, the clock is not trusted for as long. */
#define DOUBT_AFTER_RETURN (10 * MINUTE)
#define DOUBT_AFTER_LEAP HOUR

_Static_assert(sizeof(struct timeline_steps) == 640, "stores hold this struct as it is");

static int64_t length_of(const struct leap *leap)
{
    return time_add(leap->to, -leap->from);
}

static int64_t time_skipped(const struct leap *leap)
{
    return leap->kind == LEAP_FIRST ? 0 : length_of(leap) + leap->forgotten;
}

static size_t count_leaps(const struct timeline_steps *steps)
{
    size_t count = 0;
    while (count < TIMELINE_LEAPS && steps->leaps[count].kind != LEAP_NONE)
        count++;
    return count;
}

/* When the list is full, the shortest leap makes way. The next one inherits its length, so that
 * ages stay right, but it can no longer be undone. */
static void add_leap(struct timeline_steps *steps, struct leap leap)
{
    struct leap *leaps = steps->leaps;
    size_t count = count_leaps(steps);
    if (count == TIMELINE_LEAPS) {
        size_t shortest = 0;
        for (size_t i = 1; i < count; i++) {
            if (length_of(&leaps[i]) < length_of(&leaps[shortest]))
                shortest = i;
        }
        struct leap *next = shortest + 1 < count ? &leaps[shortest + 1] : &leap;
        next->forgotten += time_skipped(&leaps[shortest]);
        memmove(leaps + shortest, leaps + shortest + 1, (--count - shortest) * sizeof *leaps);
    }
    leaps[count] = leap;
}

/* Whether the wall clock shows about what it would have without the leap: a time inside the leap,
 * no earlier than its start plus the time `elapsed` since, and back by over half its length. */
static bool undoes(const struct timeline *timeline, const struct leap *leap, int64_t elapsed)
{
    const int64_t wall = timeline->clocks.wall;
    return (leap->kind != LEAP_FIRST || length_of(leap) > LONG_FIRST_LEAP) &&
           wall >= timeline->earliest && wall > leap->from && wall < leap->to &&
           wall >= time_add(leap->from, elapsed - MARK_SLACK) &&
           time_add(timeline->time, -wall) > length_of(leap) / 2;
}

static void note_jump(struct timeline *timeline, int64_t by)
{
    timeline->jumped_by = by;
    timeline->jumped_at = timeline->clocks.monotonic;
}

/* The slot for a new used range: one that is past, or else the one furthest ahead. */
static struct used_range *range_to_replace(struct timeline_steps *steps, int64_t now)
{
    struct used_range *choice = steps->used;
    for (struct used_range *each = choice; each < steps->used + TIMELINE_USED_RANGES; each++) {
        if (choice->to > now && (each->to <= now || each->from > choice->from))
            choice = each;
    }
    return choice;
}

/* Steps back to the wall clock if that has undone a leap, and forgets the leaps from there on. */
static bool follow_back(struct timeline *timeline)
{
    struct timeline_steps *steps = &timeline->steps;
    const int64_t wall = timeline->clocks.wall;
    int64_t skipped = 0;
    for (size_t i = count_leaps(steps); i-- > 0; skipped += time_skipped(&steps->leaps[i])) {
        struct leap *leap = &steps->leaps[i];
        if (!undoes(timeline, leap, time_add(timeline->time, -leap->to) - skipped))
            continue;
        *range_to_replace(steps, wall) =
            (struct used_range){leap->to, time_add(timeline->time, MARK_SLACK)};
        memset(leap, 0, (TIMELINE_LEAPS - i) * sizeof *leap);
        note_jump(timeline, time_add(wall, -timeline->time));
        timeline->time = wall;
        timeline->jumps++;
        if (timeline->ages_known_from > wall)
            timeline->ages_known_from = INT64_MIN;
        return true;
    }
    return false;
}

static void skip_used_ranges(struct timeline *timeline)
{
    const struct used_range *used = timeline->steps.used;
    for (size_t i = 0; i < TIMELINE_USED_RANGES;) {
        const struct used_range *range = &used[i++];
        if (timeline->time < range->from || timeline->time >= range->to)
            continue;
        timeline->time = timeline->ages_known_from = range->to;
        timeline->jumps++;
        i = 0; /* It may have landed in another. */
    }
}

void timeline_start(struct timeline *timeline, const struct timeline_marks *marks, int64_t earliest,
                    struct clock_reading clocks)
{
    const int64_t last = marks->newest ? marks->newest : clocks.wall;
    *timeline =
        (struct timeline){last, clocks, earliest, marks->steps, .ages_known_from = INT64_MIN};
    if (count_leaps(&timeline->steps) == 0 && last > earliest)
        add_leap(&timeline->steps, (struct leap){earliest, last, LEAP_FIRST, 0});
    if (clocks.wall > time_add(last, 2 * MARK_SLACK))
        add_leap(&timeline->steps, (struct leap){last + MARK_SLACK, clocks.wall, LEAP_DOWNTIME, 0});
    if (clocks.wall >= last)
        timeline->time = clocks.wall;
    else if (!follow_back(timeline)) /* There is no telling how long the computer was off. */
        timeline->time = timeline->ages_known_from = time_add(last, MARK_SLACK);
    skip_used_ranges(timeline);
}

static bool is_behind(const struct timeline *timeline)
{
    return time_add(timeline->time, -timeline->clocks.wall) > SMALLEST_STEP;
}

int64_t timeline_advance(struct timeline *timeline, struct clock_reading clocks)
{
    const bool was_trusted = timeline_is_trusted(timeline);
    const int64_t elapsed = clocks.monotonic - timeline->clocks.monotonic;
    const int64_t expected = time_add(timeline->time, elapsed);
    timeline->clocks = clocks;
    /* Always slew. A wall clock that keeps pace is then just ahead, and is followed below. */
    timeline->time = expected;
    if (clocks.wall >= timeline->earliest)
        timeline->time -= elapsed / SLEW_DIVISOR;
    if (clocks.wall > time_add(expected, SMALLEST_STEP)) {
        add_leap(&timeline->steps, (struct leap){expected, clocks.wall, LEAP_STEP, 0});
        note_jump(timeline, was_trusted ? time_add(clocks.wall, -expected) : 0);
        timeline->jumps++;
    }
    if (clocks.wall > timeline->time)
        timeline->time = clocks.wall;
    else if (is_behind(timeline))
        follow_back(timeline);
    skip_used_ranges(timeline);
    return timeline->time;
}

static bool has_lately_jumped(const struct timeline *timeline)
{
    const int64_t doubt = timeline->jumped_by < 0 ? DOUBT_AFTER_RETURN : DOUBT_AFTER_LEAP;
    return timeline->jumped_by != 0 && timeline->clocks.monotonic - timeline->jumped_at < doubt;
}

bool timeline_is_trusted(const struct timeline *timeline)
{
    return timeline->clocks.wall >= timeline->earliest && !is_behind(timeline) &&
           !(timeline->jumped_by < 0 && has_lately_jumped(timeline));
}

bool timeline_describe_doubt(const struct timeline *timeline, char *text, size_t size)
{
    char wall[TIME_TEXT_SIZE], by[UNITS_TEXT_SIZE], ago[UNITS_TEXT_SIZE];
    time_format(timeline->clocks.wall - time_phase(timeline->clocks.wall, SECOND), wall);
    if (is_behind(timeline))
        snprintf(text, size,
                 "it shows %s, which is %s before a time that tanhd has already been through; "
                 "tanhd counts on from there until the clock has caught up",
                 wall,
                 duration_format_rounded(time_add(timeline->time, -timeline->clocks.wall), by));
    else if (timeline->clocks.wall < timeline->earliest)
        snprintf(text, size, "it shows %s, which is before this tanhd was built", wall);
    else if (has_lately_jumped(timeline))
        snprintf(text, size, "it jumped %s by %s, %s ago",
                 timeline->jumped_by < 0 ? "back" : "ahead",
                 duration_format_rounded(
                     timeline->jumped_by < 0 ? -timeline->jumped_by : timeline->jumped_by, by),
                 duration_format_rounded(timeline->clocks.monotonic - timeline->jumped_at, ago));
    else
        return false;
    return true;
}

int64_t timeline_align(const struct timeline *timeline, int64_t time)
{
    const int64_t lead = time_add(timeline->time, -timeline->clocks.wall);
    const int64_t near = lead / 2 < MAX_SENDER_DELAY ? lead / 2 : MAX_SENDER_DELAY;
    const bool goes_by_wall =
        time > timeline->clocks.wall - near && time < timeline->clocks.wall + near;
    return is_behind(timeline) && goes_by_wall ? time + lead : time;
}

int64_t timeline_before(const struct timeline *timeline, int64_t age)
{
    int64_t time = time_add(timeline->time, -age);
    for (size_t i = count_leaps(&timeline->steps); i-- > 0;) {
        if (time < timeline->steps.leaps[i].to)
            time = time_add(time, -time_skipped(&timeline->steps.leaps[i]));
    }
    /* Senders may go by the wall clock. */
    const int64_t by_wall = time_add(timeline->clocks.wall, -age);
    return timeline->clocks.wall >= timeline->earliest && by_wall < time ? by_wall : time;
}
