#include "commands/kernel_cache.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

const char *user_kernel_cache(void)
{
    static char path[PATH_MAX];
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (cache && *cache == '/')
        snprintf(path, sizeof path, "%s/tanhd", cache);
    else if (home && *home)
        snprintf(path, sizeof path, "%s/.cache/tanhd", home);
    else
        return NULL;
    return path;
}
