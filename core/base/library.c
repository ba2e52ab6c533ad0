#include "base/library.h"

#include <dlfcn.h>
#include <string.h>

int library_load(const char *soname, const char *package, const char *const *names, void *pointers,
                 struct error *err)
{
    void *library = dlopen(soname, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return error_set(err, ERROR_SYSTEM, "%s; install the package %s", dlerror(), package);
    for (size_t i = 0; names[i]; i++) {
        void *function = dlsym(library, names[i]);
        if (!function)
            return error_set(err, ERROR_SYSTEM, "%s lacks %s", soname, names[i]);
        memcpy((char *)pointers + i * sizeof function, (const void *)&function, sizeof function);
    }
    return 0;
}

int library_refuse(const char *feature, const char *package, struct error *err)
{
    return error_set(err, ERROR_CONFIG,
                     "this tanhd was built without %s; install %s and build it again", feature,
                     package);
}
