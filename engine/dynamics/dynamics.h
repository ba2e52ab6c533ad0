/* The part of a graph that holds differential equations. Such a graph has no nodes. */
#ifndef DYNAMICS_DYNAMICS_H
#define DYNAMICS_DYNAMICS_H

#include <stdbool.h>
#include <stddef.h>

#include "dynamics/system.h"

/* The lists of a struct tanhd_dynamics. */
enum {
    TEXT_STATES,
    TEXT_INPUTS,
    TEXT_TARGETS,
    TEXT_PARAMETERS,
    TEXT_EQUATIONS,
    TEXTS
};

extern const char *const dynamics_list_names[TEXTS];

#define USUAL_NOISE 1e-3F /* Both, until they are tuned. */

enum {
    DYNAMICS_TEXT_SIZE = 8192,
    MAX_SOLVER_STEPS = 5000 /* In one prediction, which bounds its time. */
};

struct dynamics {
    struct system system; /* It has no states in a plain network. */
    struct system_numbers numbers;
    double step;
    size_t history, horizon;
    bool chooses_substeps;
    double time_scale; /* The steps in which the targets change by about their spread. */

    /* For training: how many segments, and the steps in the longest. A model has 0 of both. */
    size_t segments, length;

    /* Offsets into `text`, since graphs are copied. Names are those of the first slots. */
    size_t lists[TEXTS], names[MAX_STATES + MAX_SYSTEM_INPUTS + MAX_PHYSICAL];
    size_t text_size;
    char text[DYNAMICS_TEXT_SIZE];
};

static inline void dynamics_set_substeps(struct dynamics *dynamics, unsigned substeps)
{
    dynamics->system.substeps = (int)substeps;
    dynamics->numbers.substep = (float)(dynamics->step / substeps);
}

#endif
