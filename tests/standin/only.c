/* For LD_AUDIT: programs find CUDA's libraries in the folder $STANDIN_FOLDER or not at all,
 * whatever this machine has installed. */
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

unsigned la_version(unsigned version)
{
    return version;
}

char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag)
{
    (void)cookie;
    static char path[PATH_MAX];
    const char *file = strrchr(name, '/');
    if (flag == LA_SER_ORIG || !file ||
        (strncmp(file, "/libcuda.", 9) != 0 && strncmp(file, "/libcublas", 10) != 0 &&
         strncmp(file, "/libnvrtc", 9) != 0))
        return (char *)name;
    snprintf(path, sizeof path, "%s%s", getenv("STANDIN_FOLDER"), file);
    return path;
}
