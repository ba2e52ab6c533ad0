/* Splits text into lines, whatever they end in, and steps over what a power cut has left. */
#ifndef TABLES_TEXT_LINES_H
#define TABLES_TEXT_LINES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

#define LONGEST_LINE (1 << 20)

/* How often something was found, and on which line first. */
struct line_count {
    uint64_t count, first;
};

static inline void line_count_add(struct line_count *found, uint64_t line)
{
    if (found->count++ == 0)
        found->first = line;
}

/* What one pass over a file did not take as rows. */
struct passed_over {
    struct line_count comments, summaries, notes, events;
    struct line_count half_written, nul_runs;
    struct line_count
        texts; /* Fields, in a format whose text is not kept for the table to judge. */
};

/* The first `size` bytes of a seekable file. Both pointers are borrowed, and `passed` is needed. */
struct line_source {
    FILE *file;
    int64_t size;
    struct passed_over *passed;
};

struct line {
    char *text; /* Without its ending. The caller may change it. */
    size_t length;
    uint64_t number; /* From 1. */
    bool may_be_cut; /* It has no ending, or follows a run of NULs. */
};

struct text_lines; /* Use it from one thread at a time. After a failure, only close it. */

/* Starts from the top. Returns a reader that the caller releases with text_lines_close(), or NULL.
 */
struct text_lines *text_lines_open(const struct line_source *source, struct error *err);
void text_lines_close(struct text_lines *lines); /* Accepts NULL. */

/* Returns 1 with the next line, valid until the next call; 0 at the end; or -1 with a message that
 * starts with the line. A line that ends in a run of NULs is counted as half written, not given. */
int text_lines_next(struct text_lines *lines, struct line *line, struct error *err);

int64_t text_lines_position(const struct text_lines *lines);

/* Returns 0 to go on, 1 to stop, or -1. */
typedef int (*line_handler)(void *context, const struct line *line, struct error *err);

/* Gives each line that is not blank, without the spaces that it starts with. */
int text_lines_walk(const struct line_source *source, line_handler handle, void *context,
                    struct error *err);

/* Fails with ERROR_BAD_REQUEST and "line N: " before the message. */
int line_error(struct error *err, uint64_t line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
