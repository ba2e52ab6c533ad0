#include "ctl/output_file.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int fail(const struct output_file *output, struct error *err)
{
    return error_set(err, ERROR_SYSTEM, "write %s: %s", output->path, strerror(errno));
}

int output_file_open(struct output_file *output, const char *path, struct error *err)
{
    *output = (struct output_file){.path = path};
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        output->file = fopen(path, "we");
        return output->file ? 0 : fail(output, err);
    }
    char *draft;
    if (asprintf(&draft, "%s.%d.part", path, (int)getpid()) < 0)
        return error_no_memory(err);
    output->file = fopen(draft, "wxe");
    if (output->file) {
        output->draft = draft;
        return 0;
    }
    fail(output, err);
    free(draft);
    return -1;
}

int output_file_keep(struct output_file *output, struct error *err)
{
    if (fflush(output->file) != 0 || ferror(output->file))
        return fail(output, err);
    if (output->draft &&
        (fsync(fileno(output->file)) != 0 || rename(output->draft, output->path) != 0))
        return fail(output, err);
    free(output->draft);
    output->draft = NULL;
    return 0;
}

void output_file_discard(struct output_file *output)
{
    if (output->file)
        fclose(output->file);
    if (output->draft)
        unlink(output->draft);
    free(output->draft);
}

int output_file_write(const char *path, const void *bytes, size_t size, struct error *err)
{
    struct output_file output;
    int result = output_file_open(&output, path, err);
    if (result == 0) {
        fwrite(bytes, 1, size, output.file);
        result = output_file_keep(&output, err);
    }
    output_file_discard(&output);
    return result;
}
