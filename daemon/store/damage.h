/* A damaged database. Whichever process or thread meets the damage leaves a mark beside the file,
 * and the writer then sets the file aside. Private to the store. */
#ifndef STORE_DAMAGE_H
#define STORE_DAMAGE_H

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"

/* `path` is the database's. */
void damage_mark(const char *path);
bool damage_is_marked(const char *path);

/* Moves the closed database and its log to a new folder beside it, whose path it gives, and removes
 * the mark. If that is cut short, the mark remains and doing it again completes it. */
int damage_set_aside(const char *path, char folder[PATH_MAX], struct error *err);

#endif
