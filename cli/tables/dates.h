/* Dates and times of day as tables spell them. */
#ifndef TABLES_DATES_H
#define TABLES_DATES_H

#include <stdbool.h>
#include <stdint.h>

#include "base/times.h"
#include "tables/zone_words.h"

/* What one or more fields say of a time. It has not been checked against the calendar. */
struct stamp {
    struct civil_time civil;
    struct zone_word zone;
    bool has_date, has_clock;
    bool may_swap;  /* As in 03/04/2025. It has been read day first. */
    bool is_dotted; /* As in 03.04.2025, which nobody writes month first. */
};

/* Adds a date, a time of day or both to *stamp. False if the text is none of those. */
bool stamp_scan(const char *text, struct stamp *stamp);

/* The same for digits alone, from 1900 to 2099: 20250312, and then perhaps the hour, the minute,
 * the second and the millisecond. */
bool stamp_scan_digits(const char *text, struct stamp *stamp);

/* The same with a year of two digits: 250312, 2503122200 or 250312220000. */
bool stamp_scan_short_digits(const char *text, struct stamp *stamp);

/* A time of day as HHMM or HHMMSS, by `digits`. It may have lost its leading zeros. */
bool stamp_scan_clock_digits(const char *text, size_t digits, struct stamp *stamp);

/* Adds what a calendar and a clock show at `wall`. */
void stamp_set(struct stamp *stamp, int64_t wall);

/* From 1 for a month's name or its first three letters, otherwise 0. */
int month_from_name(const char *text);

#endif
