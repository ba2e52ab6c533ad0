#include "ctl/report.h"

#include <stdio.h>
#include <string.h>

#include "ctl/remote.h"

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
