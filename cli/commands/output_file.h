/* Saving a result where the user asks. The file is replaced in one step, so a program that reads it
 * never meets half of it, and a failure leaves the old one as it was. */
#ifndef COMMANDS_OUTPUT_FILE_H
#define COMMANDS_OUTPUT_FILE_H

#include <stddef.h>
#include <stdio.h>

#include "base/error.h"

/* Start from {0}. */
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

#endif
