/* Time zones as tables write them: after a time, or within a header. */
#ifndef TABLES_ZONE_WORDS_H
#define TABLES_ZONE_WORDS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/zone.h"

enum zone_word_kind {
    ZONE_WORD_NONE,
    ZONE_WORD_OFFSET,  /* "Z", "GMT-05:00", or an abbreviation with one meaning, such as "CEST". */
    ZONE_WORD_NAME,    /* "Europe/Madrid". */
    ZONE_WORD_UNCLEAR, /* "IST" is in India, Ireland and Israel. */
};

struct zone_word {
    enum zone_word_kind kind;
    int length;
    const char *text; /* Within the text that was read. */
    int64_t offset;   /* Ahead of UTC. 0 for the other kinds. */
};

/* Reads the zone that *text starts with, and moves past it. Otherwise changes nothing. */
bool zone_word_scan(const char **text, struct zone_word *word);

/* Finds a zone among other words, as in "Date Time, GMT-05:00" or "time_utc". */
bool zone_word_find(const char *text, struct zone_word *word);

/* Whether it is such as "CET", which people also write for a zone that has summer time. */
bool zone_word_is_abbreviation(const struct zone_word *word);

/* Whether a name, or an unclear word, may stand for this zone. */
bool zone_word_allows(const struct zone_word *word, const struct zone *zone);

/* As zone_load(), for an offset or a name. */
struct zone *zone_word_load(const struct zone_word *word, struct error *err);

#endif
