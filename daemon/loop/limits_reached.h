/* Remembers when one of the daemon's fixed limits has made it turn something away, for the log and
 * for `status`. For the loop's thread. */
#ifndef LOOP_LIMITS_REACHED_H
#define LOOP_LIMITS_REACHED_H

enum limit {
    LIMIT_OF_CLIENTS,
    LIMIT_OF_INGEST_CLIENTS,
    LIMIT_OF_HTTP_CONNECTIONS,
    LIMIT_OF_CLIENT_MEMORY,
    LIMIT_OF_BACKLOG,
    LIMIT_OF_CHANNELS,
    LIMITS
};

/* It is logged unless it is still recent. */
void limit_note_reached(enum limit limit);

/* A bit for each that has been reached in the last ten minutes. */
unsigned limits_recently_reached(void);

/* A sentence with what happens and the remedy. For any thread. */
const char *limit_describe(enum limit limit);

#endif
