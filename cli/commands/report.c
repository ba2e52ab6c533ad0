#include "commands/report.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/names.h"
#include "commands/remote.h"

#define USUAL_ROWS 24
#define FEWEST_COLUMNS 40
#define ITEM_INDENT 15 /* Of REPORT_ITEM. */
#define BULLET_INDENT 4

const char *report_figures(const json_t *report, char text[REPORT_SIZE])
{
    const bool classes = json_object_get(report, "accuracy");
    snprintf(text, REPORT_SIZE, "%lld rows, %s %.4g%s on them, %.2f s",
             field_integer(report, "rows"), classes ? "accuracy" : "mse",
             classes ? 100 * field_number(report, "accuracy") : field_number(report, "mse"),
             classes ? "%" : "", field_number(report, "seconds"));
    return text;
}

void report_backend(const json_t *report)
{
    if (*field_text(report, "backend"))
        ctl_say(REPORT_ITEM "%s: %s", "back end", field_text(report, "backend"),
                field_text(report, "details"));
    const json_t *passed_over = json_object_get(report, "passed_over");
    const char *previous = "";
    for (size_t i = 0; i < json_array_size(passed_over); i++) {
        const json_t *each = json_array_get(passed_over, i);
        const char *reason = field_text(each, "reason");
        ctl_say(REPORT_ITEM "%s: %s", i ? "" : "passed over", field_text(each, "backend"),
                strcmp(reason, previous) == 0 ? "the same" : reason);
        previous = reason;
    }
}

void report_parameters(const json_t *report)
{
    char line[2048] = "";
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(report, "parameters"), name, value) {
        const size_t used = strlen(line);
        snprintf(line + used, sizeof line - used, "%s%s=%.4g", used ? ", " : "", name,
                 json_number_value(value));
    }
    if (*line)
        ctl_say(REPORT_ITEM "%s", "parameters", line);
}

void report_rows(const json_t *report)
{
    const json_t *left_out = json_object_get(report, "left_out");
    for (size_t i = 0; i < json_array_size(left_out); i++) {
        const json_t *each = json_array_get(left_out, i);
        const long long rows = field_integer(each, "rows");
        ctl_say(REPORT_ITEM "%lld row%s without the %s %s", i ? "" : "left out", rows,
                rows == 1 ? "" : "s", field_text(each, "missing"), field_text(each, "channel"));
    }
    if (json_is_true(json_object_get(report, "capped")))
        ctl_say(REPORT_ITEM "%s", "window",
                "too large for memory, so only its newest rows are used");
    if (field_integer(report, "outliers") > 0)
        ctl_say(REPORT_ITEM "%lld wild values were moved into the range of the others", "outliers",
                field_integer(report, "outliers"));
}

static void show_verdict(json_t *reply)
{
    char figures[REPORT_SIZE];
    const bool promoted = json_is_true(json_object_get(reply, "promoted"));
    if (!promoted && field_integer(reply, "version") == 0)
        ctl_say("%s still has no version", field_text(reply, "model"));
    else
        ctl_say("%s %s version %lld", field_text(reply, "model"),
                promoted ? "is now at" : "stays at", field_integer(reply, "version"));
    ctl_say(REPORT_ITEM "%s", promoted ? "promoted" : "refused", field_text(reply, "reason"));
    if (promoted && json_object_get(reply, "backend"))
        ctl_say(REPORT_ITEM "%s", "trained on", report_figures(reply, figures));
    report_backend(reply);
    report_rows(reply);
}

int report_verdict(const struct ctl *ctl, json_t *request)
{
    return remote_run(ctl, request, show_verdict);
}

/* Its columns are SIZE_MAX if the output is no terminal. */
struct screen {
    size_t rows, columns;
};

static struct screen measure_screen(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col < FEWEST_COLUMNS)
        return (struct screen){USUAL_ROWS, SIZE_MAX};
    return (struct screen){size.ws_row, size.ws_col};
}

/* Returns the rows that a line takes. `out` may be NULL. */
static size_t fold_line(FILE *out, const char *line, size_t columns, size_t most)
{
    const bool is_bullet = strncmp(line, "  - ", 4) == 0 || strncmp(line, "  ! ", 4) == 0;
    const size_t hanging = *line == ' ' && !is_bullet ? ITEM_INDENT : BULLET_INDENT;
    for (size_t rows = 1;; rows++) {
        const size_t indent = rows > 1 ? hanging : 0, length = strlen(line);
        const bool is_whole = length <= columns - indent, is_cut = !is_whole && rows == most;
        size_t taken =
            is_whole ? length : text_cut(line, length, columns - indent - (is_cut ? 3 : 0));
        const char *space = is_whole ? NULL : memrchr(line, ' ', taken + 1);
        if (space && space > line + taken / 2)
            taken = (size_t)(space - line);
        if (out)
            fprintf(out, "%*s%.*s%s\n", (int)indent, "", (int)taken, line, is_cut ? "..." : "");
        if (is_whole || is_cut)
            return rows;
        line += taken + (line[taken] == ' ');
    }
}

/* The printer writes to standard output, which glibc lets a program point elsewhere. */
static size_t fold(FILE *out, report_printer print, json_t *report, const void *context,
                   size_t most)
{
    char *text = NULL;
    size_t size, rows = 0;
    FILE *real = stdout, *memory = open_memstream(&text, &size);
    if (!memory) {
        ctl_remark("tanhctl: out of memory");
        return 0;
    }
    stdout = memory;
    print(report, context);
    stdout = real;
    fclose(memory);
    const size_t columns = measure_screen().columns;
    for (char *rest = text; rest && *rest;)
        rows += fold_line(out, strsep(&rest, "\n"), columns, most);
    free(text);
    return rows;
}

void report_fold(report_printer print, json_t *report, const void *context, size_t most)
{
    fold(stdout, print, report, context, most);
}

/* The prompt that follows takes a row too. */
bool report_fits(report_printer print, json_t *report, const void *context, size_t most)
{
    return fold(NULL, print, report, context, most) < measure_screen().rows;
}
