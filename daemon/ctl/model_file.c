#include "ctl/model_file.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool fill_and_close(FILE *file, const void *bytes, size_t size)
{
    const bool written =
        fwrite(bytes, 1, size, file) == size && fflush(file) == 0 && fsync(fileno(file)) == 0;
    return fclose(file) == 0 && written;
}

int model_file_write(const char *path, const void *bytes, size_t size, struct error *err)
{
    char *draft;
    if (asprintf(&draft, "%s.%d.part", path, (int)getpid()) < 0)
        return error_no_memory(err);
    FILE *file = fopen(draft, "wxe");
    const bool saved = file && fill_and_close(file, bytes, size) && rename(draft, path) == 0;
    if (!saved)
        error_set(err, ERROR_SYSTEM, "write %s: %s", path, strerror(errno));
    if (!saved && file)
        unlink(draft);
    free(draft);
    return saved ? 0 : -1;
}
