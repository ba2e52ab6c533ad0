/* The names and numbers in the text of a system. */
#ifndef DYNAMICS_NAMES_H
#define DYNAMICS_NAMES_H

#include <stdbool.h>

#include "dynamics/dynamics.h"

#define SPACES " \t\r\n"

static inline const char *slot_name(const struct dynamics *dynamics, int slot)
{
    return dynamics->text + dynamics->names[slot];
}

/* The length of the letters, digits and the like that `text` starts with. */
size_t word_length(const char *text);

/* The slot, among the first `count`, with the longest name that `text` starts with; or -1. Letter
 * case only tells apart names that are otherwise the same. */
int find_name(const struct dynamics *dynamics, int count, const char *text);

/* As strtod(), whatever the locale. */
double read_decimal(const char *text, char **end);

#endif
