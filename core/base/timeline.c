#include "base/timeline.h"

#include <stdio.h>
#include <string.h>

#include "base/times.h"
#include "base/units.h"

#define SMALLEST_STEP (2 * SECOND)
#define SLOWING 20    /* While ahead, it loses one second in this many. */
#define LEEWAY MINUTE /* Of timeline_marks.newest. */
/* The time before a first run may be full of imported samples, so only a wild date leads back. */
#define WILD_FIRST_LEAP (365 * DAY)
#define SENDERS_DELAY (5 * MINUTE)
#define DOUBT_AFTER_RETURN (10 * MINUTE)
#define DOUBT_AFTER_LEAP HOUR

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

static void add_leap(struct timeline_steps *steps, struct leap leap)
{
    struct leap *leaps = steps->leaps;
    size_t count = count_leaps(steps);
    if (count == TIMELINE_LEAPS) {
        size_t shortest = 0;
        for (size_t i = 1; i < count; i++)
            shortest = length_of(&leaps[i]) < length_of(&leaps[shortest]) ? i : shortest;
        struct leap *next = shortest + 1 < count ? &leaps[shortest + 1] : &leap;
        next->forgotten += time_skipped(&leaps[shortest]);
        memmove(leaps + shortest, leaps + shortest + 1, (--count - shortest) * sizeof *leaps);
    }
    leaps[count] = leap;
}

/* Whether the wall clock shows about what it would have without the leap. `lived` is the time that
 * has passed since. */
static bool undoes(const struct timeline *timeline, const struct leap *leap, int64_t lived)
{
    const int64_t wall = timeline->clocks.wall;
    return (leap->kind != LEAP_FIRST || length_of(leap) > WILD_FIRST_LEAP) &&
           wall >= timeline->earliest && wall > leap->from && wall < leap->to &&
           wall >= time_add(leap->from, lived - LEEWAY) &&
           time_add(timeline->time, -wall) > length_of(leap) / 2;
}

static void note_jump(struct timeline *timeline, int64_t by)
{
    timeline->jumped_by = by;
    timeline->jumped_at = timeline->clocks.monotonic;
}

/* One that is past, or else the furthest ahead. */
static struct strand *spare_strand(struct timeline_steps *steps, int64_t now)
{
    struct strand *spare = steps->strands;
    for (struct strand *each = spare; each < steps->strands + TIMELINE_STRANDS; each++) {
        if (spare->to > now && (each->to <= now || each->from > spare->from))
            spare = each;
    }
    return spare;
}

/* Goes back to the wall clock if that has undone a leap. */
static bool follow_back(struct timeline *timeline)
{
    struct timeline_steps *steps = &timeline->steps;
    const int64_t wall = timeline->clocks.wall;
    int64_t skipped = 0;
    for (size_t i = count_leaps(steps); i-- > 0; skipped += time_skipped(&steps->leaps[i])) {
        struct leap *leap = &steps->leaps[i];
        if (!undoes(timeline, leap, time_add(timeline->time, -leap->to) - skipped))
            continue;
        *spare_strand(steps, wall) = (struct strand){leap->to, time_add(timeline->time, LEEWAY)};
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

static void skip_stranded(struct timeline *timeline)
{
    const struct strand *strands = timeline->steps.strands;
    for (size_t i = 0; i < TIMELINE_STRANDS;) {
        const struct strand *strand = &strands[i++];
        if (timeline->time < strand->from || timeline->time >= strand->to)
            continue;
        timeline->time = timeline->ages_known_from = strand->to;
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
    if (clocks.wall > time_add(last, 2 * LEEWAY))
        add_leap(&timeline->steps, (struct leap){last + LEEWAY, clocks.wall, LEAP_DOWNTIME, 0});
    if (clocks.wall >= last)
        timeline->time = clocks.wall;
    else if (!follow_back(timeline)) /* There is no telling how long the board was off. */
        timeline->time = timeline->ages_known_from = time_add(last, LEEWAY);
    skip_stranded(timeline);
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
    timeline->time = clocks.wall < timeline->earliest ? expected : expected - elapsed / SLOWING;
    if (clocks.wall > time_add(expected, SMALLEST_STEP)) {
        add_leap(&timeline->steps, (struct leap){expected, clocks.wall, LEAP_STEP, 0});
        note_jump(timeline, was_trusted ? time_add(clocks.wall, -expected) : 0);
        timeline->jumps++;
    }
    if (clocks.wall > timeline->time)
        timeline->time = clocks.wall;
    else if (is_behind(timeline))
        follow_back(timeline);
    skip_stranded(timeline);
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
    const int64_t near = lead / 2 < SENDERS_DELAY ? lead / 2 : SENDERS_DELAY;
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
