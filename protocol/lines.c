#include "protocol/lines.h"

#include <stdlib.h>
#include <string.h>

#define READ_SIZE ((size_t)32 * 1024)

char *lines_space(struct lines *lines, size_t *size)
{
    if (lines->start > 0) {
        lines->end -= lines->start;
        memmove(lines->bytes, lines->bytes + lines->start, lines->end);
        lines->start = 0;
    }
    /* One byte is kept back for lines_finish(). */
    if (lines->capacity <= lines->end + READ_SIZE) {
        const size_t capacity = lines->end + lines->end / 2 + READ_SIZE + 1;
        char *bytes = realloc(lines->bytes, capacity);
        if (!bytes)
            return NULL;
        lines->bytes = bytes;
        lines->capacity = capacity;
    }
    *size = READ_SIZE;
    return lines->bytes + lines->end;
}

void lines_add(struct lines *lines, size_t size)
{
    lines->end += size;
}

void lines_finish(struct lines *lines)
{
    if (lines->end > lines->start && lines->bytes[lines->end - 1] != '\n')
        lines->bytes[lines->end++] = '\n';
}

static void consume(struct lines *lines, size_t size)
{
    lines->start += size;
    lines->searched = 0;
}

/* No newline is in sight: keep what has come, unless it can no longer become a line. */
static enum lines_result await_newline(struct lines *lines)
{
    const size_t waiting = lines->end - lines->start;
    lines->searched = waiting;
    if (!lines->skipping && waiting <= lines->limit)
        return LINES_NEED_MORE;
    consume(lines, waiting);
    const bool reported = lines->skipping;
    lines->skipping = true;
    return reported ? LINES_NEED_MORE : LINES_TOO_LONG;
}

enum lines_result lines_next(struct lines *lines, struct line *line)
{
    while (lines->start < lines->end) {
        const char *text = lines->bytes + lines->start;
        const size_t unsearched = lines->end - lines->start - lines->searched;
        const char *newline = memchr(text + lines->searched, '\n', unsearched);
        if (!newline)
            return await_newline(lines);
        *line = (struct line){text, (size_t)(newline - text)};
        consume(lines, line->size + 1);
        if (!lines->skipping)
            return line->size > lines->limit ? LINES_TOO_LONG : LINES_LINE;
        lines->skipping = false;
    }
    return LINES_NEED_MORE;
}

bool lines_take(struct lines *lines, size_t size, struct line *block)
{
    if (lines->end - lines->start < size)
        return false;
    *block = (struct line){lines->bytes + lines->start, size};
    consume(lines, size);
    return true;
}

void lines_drop(struct lines *lines)
{
    lines->skipping = true;
    lines_free(lines);
}

void lines_trim(struct lines *lines)
{
    const size_t waiting = lines->end - lines->start;
    if (waiting == 0) {
        lines_free(lines);
        return;
    }
    if (waiting >= lines->capacity / 8 || lines->capacity <= 4 * READ_SIZE)
        return;
    char *smaller = malloc(waiting + 1);
    if (!smaller)
        return;
    memcpy(smaller, lines->bytes + lines->start, waiting);
    free(lines->bytes);
    *lines = (struct lines){lines->limit, smaller,         waiting + 1,    0,
                            waiting,      lines->searched, lines->skipping};
}

void lines_free(struct lines *lines)
{
    free(lines->bytes);
    *lines = (struct lines){.limit = lines->limit, .skipping = lines->skipping};
}
