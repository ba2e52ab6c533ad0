/* Cuts a stream of bytes into lines, in bounded memory. */
#ifndef PROTOCOL_LINES_H
#define PROTOCOL_LINES_H

#include <stdbool.h>
#include <stddef.h>

/* Start with all zero but `limit`, and release with lines_free(). For one thread at a time. */
struct lines {
    size_t limit; /* The longest line, without its newline. */

    char *bytes;
    size_t capacity;
    size_t start, end; /* The bytes not yet handed out. */
    size_t searched;   /* How many of those are known to hold no newline. */
    bool skipping;     /* Inside a line that was reported as too long. */
};

struct line {
    const char *text; /* Not terminated. Valid until the next lines_space() or lines_trim(). */
    size_t size;
};

enum lines_result {
    LINES_NEED_MORE,
    LINES_LINE,
    LINES_TOO_LONG, /* Said once for a line, as soon as it is known. The next line is unharmed. */
};

/* Returns room to read into, or NULL if memory is short. Report what was read to lines_add(). */
char *lines_space(struct lines *lines, size_t *size);
void lines_add(struct lines *lines, size_t size);

/* At the end of the stream, completes a last line that lacks its newline. */
void lines_finish(struct lines *lines);

enum lines_result lines_next(struct lines *lines, struct line *line);

/* Takes exactly `size` raw bytes, if that many have come. */
bool lines_take(struct lines *lines, size_t size, struct line *block);

/* Drops the line that has begun, and whatever is still to come of it. */
void lines_drop(struct lines *lines);

/* Gives the memory back if little or nothing is waiting in it. */
void lines_trim(struct lines *lines);
void lines_free(struct lines *lines);

#endif
