/* Plots for a classifier: its predicted and measured classes over time, as strips of colour, and
 * its confusion matrix. html.h has the rules for drawing. */
#ifndef REPORT_CLASSES_H
#define REPORT_CLASSES_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "report/grid.h"
#include "report/lanes.h"

#define PLOT_CLASS_COLOURS 8 /* The last stands for all further classes too. */

struct plot_class_bin {
    int64_t first, last; /* Times. */
    int64_t count, counts[PLOT_CLASS_COLOURS];
};

enum plot_class_strip {
    PLOT_STRIP_MEASURED,
    PLOT_STRIP_PREDICTED,
    PLOT_STRIP_WRONG,
    PLOT_STRIPS
};

/* A reducer of about 160 kB, like struct plot_trace. */
struct plot_classes {
    struct plot_grid grid;
    int64_t step;
    struct plot_class_bin strips[PLOT_STRIPS][PLOT_COLUMNS];
};

void plot_classes_init(struct plot_classes *plot, struct plot_span span, int64_t step);

/* Each class is an index, or NaN if it is not known. In any order. */
void plot_classes_add(struct plot_classes *plot, int64_t time, double measured, double predicted);

/* A column is shared among its classes, and even the rarest stays visible. A third strip shows the
 * share of wrong predictions. Gaps stay blank. `lanes` may be NULL. */
void plot_classes_draw(FILE *out, const struct plot_classes *plot, char *const *names, size_t count,
                       const struct plot_lanes *lanes);

#define PLOT_CONFUSION_CLASSES 12

/* `counts` is [measured][predicted]. Gives each class's recall and precision too. Of more than
 * PLOT_CONFUSION_CLASSES it shows the commonest, and says so. */
void plot_confusion_draw(FILE *out, const int64_t *counts, char *const *names, size_t classes);

#endif
