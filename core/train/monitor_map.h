/* Fits the linear map of a monitor's view, by ridge regression. */
#ifndef TRAIN_MONITOR_MAP_H
#define TRAIN_MONITOR_MAP_H

#include "train/monitor_view.h"

struct map_fitter; /* Working memory. Release it with free(). */

struct map_fitter *map_fitter_create(struct error *err); /* Or NULL. */

/* Sets the view's map and its residuals. */
void monitor_map_fit(struct map_fitter *fitter, const struct view_fit *view);

#endif
