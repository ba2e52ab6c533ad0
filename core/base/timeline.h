/* The daemon's own time, made from a wall clock that may step and a monotonic one that does not.
 *
 * It is the wall clock's time, except that it never goes through the same moment twice. So no
 * sample is overwritten, and no old one becomes fresh again. timeline.c explains how, and defines
 * leaps, used ranges and marks.
 *
 * Times are nanoseconds. A timeline is a plain value that may be copied. It reads no clock, takes
 * no lock and cannot fail. */
#ifndef BASE_TIMELINE_H
#define BASE_TIMELINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TIMELINE_LEAPS 16
#define TIMELINE_USED_RANGES 8

enum leap_kind {
    LEAP_NONE,
    LEAP_STEP,     /* Seen while running. */
    LEAP_DOWNTIME, /* Between two runs, so it may have been real. */
    LEAP_FIRST,    /* From the earliest plausible time to the first run. */
};

/* These are stored as they are, so their layout must stay. All zero is none. */
struct timeline_steps {
    struct leap {
        int64_t from, to, kind;
        int64_t forgotten;   /* The length of earlier leaps that there was no room for. */
    } leaps[TIMELINE_LEAPS]; /* Oldest first. The largest are kept, and the newest. */
    struct used_range {
        int64_t from, to;
    } used[TIMELINE_USED_RANGES]; /* Gone through after leaps that were then undone. */
};

/* What one run leaves to the next. */
struct timeline_marks {
    int64_t newest; /* When samples last came, or up to a minute earlier; or 0. */
    struct timeline_steps steps;
};

/* Both clocks at one moment. */
struct clock_reading {
    int64_t wall, monotonic;
};

struct timeline {
    int64_t time;
    struct clock_reading clocks; /* As last seen. */
    int64_t earliest;            /* A wall clock that shows less is wrong. */
    struct timeline_steps steps;

    int64_t ages_known_from;      /* Samples dated earlier may be older than they look. */
    uint64_t jumps;               /* Of `time`, either way. */
    int64_t jumped_by, jumped_at; /* The last jump to report, or 0, and its monotonic time. */
};

/* Goes on from the marks of the last run, which are all zero for a first one. */
void timeline_start(struct timeline *timeline, const struct timeline_marks *marks, int64_t earliest,
                    struct clock_reading clocks);

/* Returns the new time. */
int64_t timeline_advance(struct timeline *timeline, struct clock_reading clocks);

/* False while the wall clock is before the earliest time or behind the timeline, and for a while
 * after it has undone a leap. */
bool timeline_is_trusted(const struct timeline *timeline);

/* Writes what is wrong with the wall clock, or has lately been. Returns false if nothing is. */
bool timeline_describe_doubt(const struct timeline *timeline, char *text, size_t size);

/* Where a sample belongs for a live prediction. While the timeline is ahead of the wall clock, a
 * sender that goes by that clock dates its fresh samples too early. */
int64_t timeline_align(const struct timeline *timeline, int64_t time);

/* The time that lies `age` back, if leaps do not count. So no step makes a sample older. */
int64_t timeline_before(const struct timeline *timeline, int64_t age);

#endif
