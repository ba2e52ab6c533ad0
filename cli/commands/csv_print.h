/* The fields of a CSV line after its first, each with its comma. */
#ifndef COMMANDS_CSV_PRINT_H
#define COMMANDS_CSV_PRINT_H

#include <stdio.h>

/* `text` is at most a few names long. It stays text in a spreadsheet. */
void csv_print_text(FILE *file, const char *text);

/* NaN is an empty field. */
void csv_print_number(FILE *file, double number);

#endif
