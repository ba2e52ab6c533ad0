/* Dates and times of day as tables spell them. */
#ifndef TABLES_DATES_H
#define TABLES_DATES_H

#include <stdbool.h>
#include <stdint.h>

#include "base/times.h"

/* What one or more fields say of a time. It has not been checked against the calendar. */
struct stamp {
    struct civil_time civil;
    int64_t offset;
    bool has_date, has_clock, has_offset;
    bool may_swap;  /* As in 03/04/2025. It has been read day first. */
    bool is_dotted; /* As in 03.04.2025, which nobody writes month first. */
};

/* Adds a date, a time of day or both to *stamp. False if the text is none of those. */
bool stamp_scan(const char *text, struct stamp *stamp);

/* The same for digits alone: 20250312, 202503122200 or 20250312220000, from 1900 to 2099. */
bool stamp_scan_digits(const char *text, struct stamp *stamp);

/* From 1 for an English month's name or its first three letters, otherwise 0. */
int month_from_name(const char *text);

#endif
