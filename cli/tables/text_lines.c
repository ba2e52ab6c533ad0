/* After a power cut, a file system may have grown a file without having written to it. That part
 * reads as NULs, and the logger goes on after them. The line that they interrupt is left out, as
 * its last number may have lost digits. */
#include "tables/text_lines.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK_SIZE 65536
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

struct text_lines {
    struct line_source source;
    int64_t position; /* Of `end`, in the file. */
    uint64_t number;
    bool after_nuls;
    char *next, *end; /* What is still unread of `buffer`. A NUL follows it. */
    char buffer[];
};

int line_error(struct error *err, uint64_t line, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->code = ERROR_BAD_REQUEST;
    return error_prefix(err, "line %" PRIu64, line);
}

struct text_lines *text_lines_open(const struct line_source *source, struct error *err)
{
    /* Only the pages that get used cost memory. */
    const size_t longest = source->size < LONGEST_LINE ? (size_t)source->size : LONGEST_LINE;
    struct text_lines *lines = malloc(sizeof *lines + longest + BLOCK_SIZE + 8);
    if (!lines) {
        error_no_memory(err);
        return NULL;
    }
    rewind(source->file);
    *lines = (struct text_lines){.source = *source, .number = 1};
    lines->next = lines->end = lines->buffer;
    *lines->end = '\0';
    return lines;
}

void text_lines_close(struct text_lines *lines)
{
    free(lines);
}

int64_t text_lines_position(const struct text_lines *lines)
{
    return lines->position - (lines->end - lines->next);
}

static int read_block(struct text_lines *lines, struct error *err)
{
    const size_t held = (size_t)(lines->end - lines->next);
    const int64_t left = lines->source.size - lines->position;
    lines->next = memmove(lines->buffer, lines->next, held);
    const size_t size = fread(lines->buffer + held, 1,
                              left < BLOCK_SIZE ? (size_t)left : BLOCK_SIZE, lines->source.file);
    if (size == 0)
        return line_error(err, lines->number, "%s",
                          ferror(lines->source.file) ? strerror(errno) : "the file has shrunk");
    lines->position += (int64_t)size;
    lines->end = lines->buffer + held + size;
    *lines->end = '\0';
    return 0;
}

static void skip_nuls(struct text_lines *lines, char *first)
{
    struct passed_over *passed = lines->source.passed;
    if (first > lines->next)
        line_count_add(&passed->half_written, lines->number);
    if (first > lines->next || !lines->after_nuls)
        line_count_add(&passed->nul_runs, lines->number);
    for (lines->next = first; lines->next < lines->end && !*lines->next;)
        lines->next++;
    lines->after_nuls = true;
}

int text_lines_next(struct text_lines *lines, struct line *line, struct error *err)
{
    for (;;) {
        const size_t length = strcspn(lines->next, "\r\n");
        char *stop = lines->next + length;
        if (length > LONGEST_LINE)
            return line_error(err, lines->number, "the line is longer than the limit of 1 MiB");
        /* The longest ending is a NUL, a CR and an LF. */
        if (lines->end - stop < 3 && lines->position < lines->source.size) {
            if (read_block(lines, err) < 0)
                return -1;
            continue;
        }
        if (lines->next == lines->end)
            return 0;

        /* Some programs write each string with its NUL. */
        const bool is_last = stop == lines->end;
        char *ending = stop + (!is_last && !*stop && length > 0);
        if (!is_last && *ending != '\r' && *ending != '\n') {
            skip_nuls(lines, stop);
            continue;
        }
        /* Files that were joined have a mark at the start of each. */
        const size_t mark = strncmp(lines->next, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
        *line = (struct line){lines->next + mark, length - mark, lines->number++,
                              is_last || lines->after_nuls};
        lines->next = is_last ? stop : ending + 1 + (ending[0] == '\r' && ending[1] == '\n');
        lines->after_nuls = false;
        *stop = '\0';
        return 1;
    }
}

int text_lines_walk(const struct line_source *source, line_handler handle, void *context,
                    struct error *err)
{
    struct text_lines *lines = text_lines_open(source, err);
    int status = lines ? 0 : -1;
    while (status == 0) {
        struct line line = {.text = lines->next};
        status = text_lines_next(lines, &line, err);
        if (status <= 0)
            break;
        const size_t spaces = strspn(line.text, " \t");
        line.text += spaces;
        line.length -= spaces;
        status = line.length > 0 ? handle(context, &line, err) : 0;
    }
    text_lines_close(lines);
    return status < 0 ? -1 : 0;
}
