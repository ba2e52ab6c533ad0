/* The vocabulary of tables: what a header says of its column, and what a word among values is. */
#ifndef TABLES_WORDS_H
#define TABLES_WORDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether the text is one of `words`, which are in lower case and parted by spaces. Case, spaces
 * and punctuation do not count, so "Tag_Name" is among "tagname". */
bool word_is_among(const char *text, const char *words);

/* The same, but the text may go on: "BadSensorFailure" starts with one of "bad". */
bool word_starts_with(const char *text, const char *words);

/* Whether a column of this name would hold times: "ts", "Date", "time_utc", "1:Date". */
bool header_is_time(const char *name);

/* The nanoseconds of the unit in a name such as "Time (ms)" or "millis", or 0. */
int64_t header_time_unit(const char *name);

/* Whether it is such as "Time Zone" or "tz". */
bool header_is_zone(const char *name);

/* How surely a header says that its column names the source of each row. */
enum header_source {
    SOURCE_NOT,
    SOURCE_PERHAPS, /* "name", "id" or "serial", which may be the row's own. */
    SOURCE_IF_TEXT, /* "sensor" or "meter". Numbers under it may be readings. */
    SOURCE_SURELY,  /* "device" or "sensor_id". */
};

enum header_source header_source(const char *name);

/* Whether it is such as "Value", which says nothing of what was measured. */
bool header_is_value(const char *name);

/* Whether it is one of the columns that databases and historians keep beside a value. */
bool header_is_bookkeeping(const char *name);

bool word_is_unit(const char *text);

/* Whether it is what an instrument or a historian writes in place of a reading: "I/O Timeout". */
bool word_is_status(const char *text);

#define QUANTITY_SIZE 48

/* For a number with a unit after it, such as "19.5 °C" or "51%": copies the number, and returns
 * the unit within `text`. Otherwise NULL. */
const char *quantity_split(const char *text, char number[QUANTITY_SIZE]);

#endif
