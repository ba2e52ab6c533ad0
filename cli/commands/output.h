/* Results for other programs to read: files that are replaced in one step, and CSV. */
#ifndef COMMANDS_OUTPUT_H
#define COMMANDS_OUTPUT_H

#include <stddef.h>
#include <stdio.h>

#include "base/error.h"

/* A file being written. It goes under a temporary name and is renamed when whole, so a reader never
 * meets half of it, and a failure leaves the old one as it was. Start from {0}. */
struct output_file {
    FILE *file; /* For the caller to write to. */
    const char *path;
    char *temporary; /* NULL for a device or a pipe, which is written directly. */
};

/* Borrows `path`. Call output_file_discard() in the end, whatever has happened. */
int output_file_open(struct output_file *output, const char *path, struct error *err);
int output_file_keep(struct output_file *output, struct error *err);
void output_file_discard(struct output_file *output);

/* All three at once. */
int output_file_write(const char *path, const void *bytes, size_t size, struct error *err);

/* Each prints a comma and then a field of a CSV line. `text` is at most a few names long, and stays
 * text in a spreadsheet. NaN is an empty field. */
void csv_print_text(FILE *file, const char *text);
void csv_print_number(FILE *file, double number);

#endif
