/* Numbers, durations and sizes as text. The programs stay in the "C" locale. */
#ifndef BASE_UNITS_H
#define BASE_UNITS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define UNITS_TEXT_SIZE 40

/* Reads a whole text as a finite decimal number: "-7", "+.5", "2e-3". No spaces, hex or NaN. */
bool number_parse(const char *text, double *number);

/* Reads what most readings start with, far sooner than strtod() and with the same result: perhaps a
 * minus, digits, and perhaps a point and more digits, 15 at most. Returns their end, or NULL. */
const char *number_scan_short(const char *text, double *number);

/* Reads "250ms", "1.5 h" or "1h30m" as nanoseconds, from 0 to 100 years. The units are ns, us, ms,
 * s, m, h, d and w, or their English names. Only 0 needs none. ERROR_BAD_REQUEST. */
int duration_parse(const char *text, int64_t *duration, struct error *err);

/* Reads what time_parse() does, or "now", or a duration from then with its sign, such as "-6h". */
int time_parse_relative(const char *text, int64_t now, int64_t *time, struct error *err);

/* Reads "500MB" or "1.5 GiB" as bytes. kB, MB, GB and TB are powers of 1000. ERROR_BAD_REQUEST. */
int size_parse(const char *text, int64_t *bytes, struct error *err);

/* The nearest number that has so many significant decimal digits. */
double number_round(double number, int digits);

/* Each of these returns `text`. */

/* With enough digits to read back the same, and no more than that in ordinary cases. */
const char *number_format(double number, char text[UNITS_TEXT_SIZE]);
/* Exactly, in the largest unit that divides it: "90s", "2h". */
const char *duration_format(int64_t duration, char text[UNITS_TEXT_SIZE]);
/* Rounded, for people: "1.5m", "12.3d". */
const char *duration_format_rounded(int64_t duration, char text[UNITS_TEXT_SIZE]);
/* Rounded, for people: "1.5MB". */
const char *size_format(int64_t bytes, char text[UNITS_TEXT_SIZE]);

#endif
