#include "commands/command.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/names.h"
#include "protocol/message.h"

static void print_line(FILE *file, const char *format, va_list args)
{
    char *text;
    if (vasprintf(&text, format, args) < 0)
        return;
    fprintf(file, "%s\n", make_printable(text));
    free(text);
}

void ctl_say(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_line(stdout, format, args);
    va_end(args);
}

void ctl_remark(const char *format, ...)
{
    fflush(stdout);
    va_list args;
    va_start(args, format);
    print_line(stderr, format, args);
    va_end(args);
}

int ctl_print_json(json_t *result)
{
    size_t size;
    char *line = message_format(result, &size);
    if (!line) {
        ctl_remark("tanhctl: out of memory");
        return EXIT_FAILED;
    }
    fputs(line, stdout);
    free(line);
    return EXIT_DONE;
}

static void print_failure(const struct ctl *ctl, const struct error *err)
{
    if (!ctl->json)
        return;
    json_t *failure = message_failure(err);
    ctl_print_json(failure);
    json_decref(failure);
}

int ctl_fail(const struct ctl *ctl, const struct error *err)
{
    print_failure(ctl, err);
    ctl_remark("tanhctl: %s", err->message);
    if (err->code == ERROR_UNKNOWN_MODEL)
        ctl_remark("If you have just added it to the configuration, run \"tanhctl reload\".");
    return err->code == ERROR_CONFIG ? EXIT_USAGE : EXIT_FAILED;
}

static int print_usage(const struct ctl *ctl)
{
    if (ctl->command)
        ctl_remark("usage: tanhctl %s %s", ctl->command->name, ctl->command->arguments);
    else
        ctl_remark("\"tanhctl --help\" lists the commands");
    return EXIT_USAGE;
}

int ctl_usage(const struct ctl *ctl, const char *format, ...)
{
    struct error err = {.code = ERROR_BAD_REQUEST};
    va_list args;
    va_start(args, format);
    vsnprintf(err.message, sizeof err.message, format, args);
    va_end(args);
    ctl_fail(ctl, &err);
    return print_usage(ctl);
}

int ctl_bad_option(const struct ctl *ctl)
{
    struct error err;
    error_set(&err, ERROR_BAD_REQUEST, "an option is unknown or lacks its value");
    print_failure(ctl, &err);
    return print_usage(ctl);
}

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
