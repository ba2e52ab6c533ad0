#include "cuda/library.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

void *library_open(const char *soname)
{
    return dlopen(soname, RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
}

const char *library_problem(const char *soname)
{
    const char *problem = dlerror();
    const bool absent = !problem || (strncmp(problem, soname, strlen(soname)) == 0 &&
                                     strstr(problem, "cannot open shared object file"));
    return absent ? NULL : problem;
}

const char *library_bind(void *library, const struct symbol *symbols, size_t count, void *table)
{
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address)
            return symbols[i].name;
        memcpy((char *)table + symbols[i].offset, &address, sizeof address);
    }
    return NULL;
}
