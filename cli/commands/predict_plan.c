#include "commands/predict_plan.h"

#include <string.h>

#include "base/names.h"
#include "base/times.h"
#include "base/units.h"
#include "commands/csv_print.h"
#include "commands/remote.h"

/* Reads "pump=3,3.5,4", and cuts the text up as it goes. */
static int add_input(json_t *plan, char *text, struct error *err)
{
    char *rest = strrchr(text, '=');
    if (!rest)
        return error_set(err, ERROR_CONFIG, "expected NAME=VALUE,VALUE..., not \"%s\"", text);
    *rest++ = '\0';
    if (name_check(text, err))
        return -1;
    json_t *values = json_array();
    json_object_set_new(plan, text, values);
    for (const char *item; (item = strsep(&rest, ",\n"));) {
        double value;
        if (!number_parse(item + strspn(item, " "), &value))
            return error_set(err, ERROR_CONFIG, "value %zu of %s is \"%s\", not a number",
                             json_array_size(values) + 1, text, item);
        json_array_append_new(values, json_real(value));
    }
    return 0;
}

static void print_trajectory(json_t *reply)
{
    json_t *trajectory = json_object_get(reply, "trajectory"), *values;
    const char *state;
    struct error unexpected;
    int64_t time = 0, step = 0;
    time_parse(field_text(reply, "time"), &time, &unexpected);
    duration_parse(field_text(reply, "step"), &step, &unexpected);
    fputs("time", stdout);
    json_object_foreach (trajectory, state, values)
        csv_print_text(stdout, state);
    putchar('\n');
    for (size_t i = 0; i < json_array_size(json_object_iter_value(json_object_iter(trajectory)));
         i++) {
        char text[TIME_TEXT_SIZE];
        time = time_add(time, step);
        fputs(time_format(time, text), stdout);
        json_object_foreach (trajectory, state, values)
            csv_print_number(stdout, json_number_value(json_array_get(values, i)));
        putchar('\n');
    }
}

int predict_plan(const struct ctl *ctl, json_t *request, const struct span_args *span)
{
    json_t *plan = json_object();
    json_object_set_new(request, "plan", plan);
    for (size_t i = 0; i < span->plan_count; i++) {
        struct error err;
        if (add_input(plan, span->plans[i], &err)) {
            json_decref(request);
            return ctl_usage(ctl, "--plan: %s", err.message);
        }
    }
    return remote_run(ctl, request, print_trajectory);
}
