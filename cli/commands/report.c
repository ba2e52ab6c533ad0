#include "commands/report.h"

#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/names.h"
#include "commands/remote.h"
#include "train/runner.h"

const char *report_figures(const json_t *report, char text[REPORT_SIZE])
{
    snprintf(text, REPORT_SIZE, "%lld rows", field_integer(report, "rows"));
    if (json_object_get(report, "accuracy"))
        text_append(text, REPORT_SIZE, ", accuracy %.4g%% on them",
                    100 * field_number(report, "accuracy"));
    else if (json_object_get(report, "mse"))
        text_append(text, REPORT_SIZE, ", mse %.4g on them", field_number(report, "mse"));
    text_append(text, REPORT_SIZE, ", %.2f s", field_number(report, "seconds"));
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
        if (runner_reason_is_setting(reason))
            continue;
        ctl_say(REPORT_ITEM "%s: %s", *previous ? "" : "passed over", field_text(each, "backend"),
                strcmp(reason, previous) == 0 ? "the same" : reason);
        previous = reason;
    }
}

void report_parameters(const json_t *report)
{
    char line[2048] = "";
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(report, "parameters"), name, value)
        text_append(line, sizeof line, "%s%s=%.4g", *line ? ", " : "", name,
                    json_number_value(value));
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
    static const char *const causes[] = {"marked", "idle", "alarmed"};
    for (size_t i = 0; i < ARRAY_LENGTH(causes); i++) {
        const long long rows = field_integer(report, causes[i]);
        if (rows > 0)
            ctl_say(REPORT_ITEM "%lld row%s left out", causes[i], rows, rows == 1 ? "" : "s");
    }
    if (field_is_true(report, "capped"))
        ctl_say(REPORT_ITEM "%s", "window",
                "too large for memory, so only its newest rows are used");
    if (field_integer(report, "set_aside") > 0)
        ctl_say(REPORT_ITEM "%lld rows from a sensor's fault, or that newer rows contradict",
                "set aside", field_integer(report, "set_aside"));
    const json_t *converted = json_object_get(report, "converted");
    if (converted)
        ctl_say(REPORT_ITEM "%lld rows, in which %s had another scale or offset than it has now",
                "converted", field_integer(converted, "rows"), field_text(converted, "channel"));
    if (field_integer(report, "outliers") > 0)
        ctl_say(REPORT_ITEM "%lld wild values were moved into the range of the others", "outliers",
                field_integer(report, "outliers"));
}

static void show_output(const char *prefix, const char *target, const json_t *output)
{
    const json_t *probabilities = json_object_get(output, "probabilities");
    if (probabilities) {
        const char *class = field_text(output, "value");
        ctl_say("%s%s = %s (%.1f%% likely)", prefix, target, class,
                100 * field_number(probabilities, class));
        return;
    }
    char corrected[64] = "";
    if (field_number(output, "correction") != 0)
        snprintf(corrected, sizeof corrected, "; corrected by %+.4g",
                 field_number(output, "correction"));
    ctl_say("%s%s = %.7g (%.7g to %.7g%s)", prefix, target, field_number(output, "value"),
            field_number(output, "low"), field_number(output, "high"), corrected);
}

void report_prediction(const char *prefix, json_t *prediction)
{
    const char *target;
    json_t *output;
    json_object_foreach (json_object_get(prediction, "outputs"), target, output)
        show_output(prefix, target, output);

    const json_t *beyond = json_object_get(prediction, "out_of_range");
    const size_t count = json_array_size(beyond);
    const char *first = json_string_value(json_array_get(beyond, 0));
    if (count == 1)
        ctl_remark("%swarning: %s is outside the range that was learned", prefix, first);
    else if (count > 1)
        ctl_remark("%swarning: %s and %zu more are outside the range that was learned", prefix,
                   first, count - 1);
}

static void show_last(const json_t *source, const char *heading, const char *count_key,
                      const char *last_key)
{
    const json_t *last = json_object_get(source, last_key);
    if (json_is_object(last))
        ctl_say(REPORT_ITEM "%lld %s; the last at %.19sZ: %s", "", field_integer(source, count_key),
                heading, field_text(last, "time"), field_text(last, "message"));
}

static void show_source(const char *name, const json_t *source)
{
    const long long samples = field_integer(source, "samples");
    char counted[96] = "no samples", published[64] = "";
    if (samples > 0)
        snprintf(counted, sizeof counted, "%lld sample%s, the last at %.19sZ", samples,
                 samples == 1 ? "" : "s", field_text(source, "last_sample"));
    if (json_object_get(source, "published"))
        snprintf(published, sizeof published, "; %lld published",
                 field_integer(source, "published"));
    ctl_say(REPORT_ITEM "%s%s; %s: %s", name, counted, published, field_text(source, "state"),
            field_text(source, "detail"));
    const json_t *warnings = json_object_get(source, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        ctl_say(REPORT_ITEM "warning: %s", "", json_string_value(json_array_get(warnings, i)));
    show_last(source, "rejected", "rejects", "last_reject");
    show_last(source, "ignored", "ignored", "last_ignored");
}

/* In the order in which sources are shown, if not all fit. */
enum interest {
    FAILED,
    COMPLAINING,
    BUSY,
    IDLE
};

static enum interest interest_of(const json_t *source)
{
    if (strcmp(field_text(source, "state"), "failed") == 0)
        return FAILED;
    if (field_integer(source, "rejects") + field_integer(source, "ignored") > 0 ||
        json_array_size(json_object_get(source, "warnings")) > 0)
        return COMPLAINING;
    return field_integer(source, "samples") > 0 ? BUSY : IDLE;
}

void report_sources(json_t *reply, size_t most)
{
    json_t *sources = json_object_get(reply, "sources"), *source;
    const size_t count = json_object_size(sources);
    const char *name;
    size_t shown = 0, failed = 0;
    json_object_foreach (sources, name, source)
        failed += interest_of(source) == FAILED;
    ctl_say("%s", "");
    if (count <= most)
        ctl_say("Sources, since each started:");
    else
        ctl_say("Sources: %zu, with %zu failed. \"tanhctl channels\" shows all.", count, failed);
    for (enum interest interest = FAILED; interest <= IDLE; interest++)
        json_object_foreach (sources, name, source)
            if ((count <= most ? FAILED : interest_of(source)) == interest && shown++ < most)
                show_source(name, source);
}
