/* Passwords and tokens, which are kept in files of their own. */
#ifndef SOURCES_SECRET_H
#define SOURCES_SECRET_H

#include <stdbool.h>

#include "base/error.h"

/* The file's first line, which is not empty. The caller releases it with free(). Or NULL. */
char *secret_read(const char *path, struct error *err);

/* A constant-time comparison: how long it takes tells nothing of where they differ. */
bool secret_equal(const char *given, const char *secret);

#endif
