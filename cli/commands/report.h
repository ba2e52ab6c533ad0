/* Reports for people: a round's, and how one is fitted to the screen. */
#ifndef COMMANDS_REPORT_H
#define COMMANDS_REPORT_H

#include <stdbool.h>
#include <stddef.h>

#include <jansson.h>

#include "commands/command.h"

#define REPORT_SIZE 128

/* The start of an indented line with a heading, as a format that takes the heading. */
#define REPORT_ITEM "  %-12s "

/* Writes "4000 rows, mse 12.3, 0.41 s", and returns `text`. */
const char *report_figures(const json_t *report, char text[REPORT_SIZE]);

/* Prints the outcome of `train` or `adopt`, and returns the exit status. Takes over `request`. */
int report_verdict(const struct ctl *ctl, json_t *request);

/* Print indented lines: the back end with those passed over, and the rows that were not used. */
void report_backend(const json_t *report);
void report_rows(const json_t *report);

/* Prints the fitted parameters of a model or a round, if it has any. */
void report_parameters(const json_t *report);

/* Prints a report with ctl_say(). */
typedef void (*report_printer)(json_t *report, const void *context);

/* Prints it, on a terminal with lines folded between words, and cut after `most` rows each. */
void report_fold(report_printer print, json_t *report, const void *context, size_t most);

/* Whether that would fit the terminal or, without one, 24 lines. It prints nothing. */
bool report_fits(report_printer print, json_t *report, const void *context, size_t most);

#endif
