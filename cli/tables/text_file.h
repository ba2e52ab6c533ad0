/* A file as UTF-8 text that can be read more than once. What is compressed, is in another encoding
 * or comes through a pipe is first copied to a temporary file. */
#ifndef TABLES_TEXT_FILE_H
#define TABLES_TEXT_FILE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

#define TEXT_ENCODING_REMEDY                                                                       \
    "name its encoding, as in --encoding windows-1252 or --encoding utf-16, or save the table as " \
    "CSV in UTF-8"

struct text_file {
    char *path;
    FILE *copy; /* Other files are opened for each pass, as a command may name thousands. */
    int64_t size;
    bool is_wav; /* It is no text, but is left for wav_rows.h. */
};

/* The path "-" is standard input, and a NULL encoding is UTF-8. Release the file with
 * text_file_close(), also after a failure. */
int text_file_open(struct text_file *text, const char *path, const char *encoding,
                   struct error *err);
void text_file_close(struct text_file *text);

/* A stream for one pass, or NULL. Give it back with text_file_release(), which accepts NULL. */
FILE *text_file_stream(const struct text_file *text, struct error *err);
void text_file_release(const struct text_file *text, FILE *stream);

#endif
