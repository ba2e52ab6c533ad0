/* Shared libraries that are loaded when they are first needed. Linking one would cost memory and
 * time at each start, also for the many who never use it. */
#ifndef BASE_LIBRARY_H
#define BASE_LIBRARY_H

#include <stddef.h>

#include "base/error.h"

/* Given a list `#define FUNCTIONS(X) X(open) X(close)`, these two make a struct of pointers with
 * the types that the library's header declares, and the names to fill it from. */
#define LIBRARY_POINTER(name) __typeof__(name) *(name);
#define LIBRARY_NAME(name) #name,

/* Fills in `pointers`, one for each of `names`, which ends with NULL. The library stays loaded.
 * A failure names the `package` to install. For any thread. */
int library_load(const char *soname, const char *package, const char *const *names, void *pointers,
                 struct error *err);

/* Fails with ERROR_CONFIG, saying that this build lacks `feature` for want of `package`. */
int library_refuse(const char *feature, const char *package, struct error *err);

#endif
