/* The parts of replies that several commands print for people: rounds, predictions and sources. */
#ifndef COMMANDS_REPORT_H
#define COMMANDS_REPORT_H

#include <stddef.h>

#include "commands/command.h"

#define REPORT_SIZE 128

/* The start of an indented line with a heading, as a format that takes the heading. */
#define REPORT_ITEM "  %-12s "

/* Writes "4000 rows, mse 12.3, 0.41 s", and returns `text`. */
const char *report_figures(const json_t *report, char text[REPORT_SIZE]);

/* Print indented lines: the back end with those passed over, and the rows that were not used. */
void report_backend(const json_t *report);
void report_rows(const json_t *report);

/* Prints the fitted parameters of a model or a round, if it has any. */
void report_parameters(const json_t *report);

/* Prints a line for each target, each behind `prefix`. */
void report_prediction(const char *prefix, json_t *prediction);

/* Prints at most so many of a reply's `sources`: first those that failed or rejected something. */
void report_sources(json_t *reply, size_t most);

#endif
