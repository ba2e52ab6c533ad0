/* Which classes are taken for which. html.h has the rules for drawing. */
#ifndef REPORT_CONFUSION_H
#define REPORT_CONFUSION_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define PLOT_CONFUSION_CLASSES 12

/* `counts` is [measured][predicted]. Gives each class's recall and precision too. Of more than
 * PLOT_CONFUSION_CLASSES it shows the commonest, and says so. */
void plot_confusion_draw(FILE *out, const int64_t *counts, char *const *names, size_t classes);

#endif
