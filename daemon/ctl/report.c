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
}
