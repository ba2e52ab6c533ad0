#include "loop/log.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <systemd/sd-daemon.h>

#include "base/names.h"

/* The variable alone does not tell: a program that a service has started inherits it. */
static bool goes_to_journal(void)
{
    const char *journal = getenv("JOURNAL_STREAM");
    struct stat status;
    char own[48];
    if (!journal || fstat(STDERR_FILENO, &status) != 0)
        return false;
    snprintf(own, sizeof own, "%llu:%llu", (unsigned long long)status.st_dev,
             (unsigned long long)status.st_ino);
    return strcmp(own, journal) == 0;
}

void log_write(enum log_level level, const char *format, ...)
{
    static const char *const priorities[] = {SD_INFO, SD_WARNING, SD_ERR};
    static const char *const labels[] = {"", "warning: ", "error: "};
    char text[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    fprintf(stderr, "%s%s%s\n", goes_to_journal() ? priorities[level] : "tanhd: ", labels[level],
            make_printable(text));
}
