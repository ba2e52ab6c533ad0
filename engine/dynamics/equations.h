/* The text of a system: its names and numbers, and a compiler for its equations. */
#ifndef DYNAMICS_EQUATIONS_H
#define DYNAMICS_EQUATIONS_H

#include <stdbool.h>

#include <tanhd/error.h>

#include "dynamics/dynamics.h"

static inline const char *slot_name(const struct dynamics *dynamics, int slot)
{
    return dynamics->text + dynamics->names[slot];
}

/* The slot, among the first `count`, with the longest name that `text` starts with; or -1. Letter
 * case only tells apart names that are otherwise the same. */
int find_name(const struct dynamics *dynamics, int count, const char *text);

/* The names are in place. Fills in the instructions, rates and constants, and counts in `nets` up
 * to the highest network output that is used, which must not be above `most_nets`. */
int equations_compile(struct dynamics *dynamics, const char *text, int most_nets,
                      struct tanhd_error *err);

#endif
