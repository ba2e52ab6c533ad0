#ifndef LOOP_FOLDERS_H
#define LOOP_FOLDERS_H

#include "base/error.h"

/* Makes each folder on the way to the last slash of `path`. */
int folders_make_parents(const char *path, struct error *err);

#endif
