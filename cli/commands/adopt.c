/* tanhctl adopt */
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "commands/remote.h"
#include "commands/report.h"
#include "protocol/limits.h"
#include "protocol/message.h"

/* What fits in the request as base64, beside its other fields. */
#define MOST_BYTES (LIMIT_ADOPT_BYTES / 4 * 3 - 4096)

static json_t *read_as_base64(const char *path, struct error *err)
{
    FILE *file = fopen(path, "re");
    void *bytes = file ? malloc(MOST_BYTES + 1) : NULL;
    const size_t size = bytes ? fread(bytes, 1, MOST_BYTES + 1, file) : 0;
    json_t *data = NULL;
    if (!bytes || ferror(file))
        error_set(err, ERROR_BAD_REQUEST, "read %s: %s", path, strerror(errno));
    else if (size > MOST_BYTES)
        error_set(err, ERROR_TOO_LARGE,
                  "%s is too large: a request to adopt may have at most %zu MiB", path,
                  LIMIT_ADOPT_BYTES / MIB);
    else
        data = message_base64(bytes, size);
    free(bytes);
    if (file)
        fclose(file);
    return data;
}

static int run_adopt(const struct ctl *ctl, int argc, char **argv)
{
    bool forced;
    if (!remote_flag(argc, argv, "force", &forced))
        return ctl_bad_option(ctl);
    if (argc - optind != 2)
        return ctl_usage(ctl, "name a model and its file");
    struct error err;
    error_no_memory(&err);
    json_t *data = read_as_base64(argv[optind + 1], &err);
    if (!data)
        return ctl_fail(ctl, &err);
    return report_verdict(ctl,
                          json_pack("{s:s, s:o, s:o, s:b}", "op", "adopt", "model",
                                    message_text(argv[optind]), "data", data, "force", forced));
}

const struct command adopt_command = {
    .name = "adopt",
    .arguments = "MODEL FILE.safetensors [--force]",
    .summary = "Offer a model from `fit` or `export`, which serves unless it is clearly worse",
    .help = "  --force  serve it even if it is clearly worse\n"
            "\n"
            "  tanhctl adopt nox nox.safetensors\n",
    .run = run_adopt,
};
