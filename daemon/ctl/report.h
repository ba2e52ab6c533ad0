/* A round's report, for people. */
#ifndef CTL_REPORT_H
#define CTL_REPORT_H

#include <jansson.h>

#include "ctl/command.h"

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

#endif
