/* Turns the text of equations into instructions. */
#ifndef DYNAMICS_EQUATIONS_H
#define DYNAMICS_EQUATIONS_H

#include <tanhd/error.h>

#include "dynamics/dynamics.h"

/* The names are in place. Fills in the instructions, rates and constants, and counts in `nets` up
 * to the highest network output that is used, which must not be above `most_nets`. */
int equations_compile(struct dynamics *dynamics, const char *text, int most_nets,
                      struct tanhd_error *err);

#endif
