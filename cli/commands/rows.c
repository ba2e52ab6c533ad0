/* tanhctl rows */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/times.h"
#include "commands/offline.h"
#include "commands/output.h"
#include "commands/remote.h"
#include "model/score.h"
#include "protocol/message.h"
#include "protocol/reports.h"

#define LABEL_NAME_SIZE (NAME_SIZE + 32)

/* With a horizon, a target may be a feature too, so its label is named for the steps ahead. */
static const char *label_name(const struct feature_spec *spec, size_t target,
                              char name[LABEL_NAME_SIZE])
{
    if (spec->horizon == 0)
        return spec->targets[target].name;
    snprintf(name, LABEL_NAME_SIZE, "%s[+%" PRId64 "]", spec->targets[target].name,
             spec->horizon / spec->step);
    return name;
}

static void print_numbers(const double *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        csv_print_number(stdout, numbers[i]);
}

static void print_csv(const struct feature_spec *spec, const struct dataset *dataset)
{
    char name[LABEL_NAME_SIZE];
    fputs("time", stdout);
    for (size_t i = 0; i < dataset->inputs; i++)
        csv_print_text(stdout, spec->features[i].name);
    for (size_t i = 0; i < spec->target_count; i++)
        csv_print_text(stdout, label_name(spec, i, name));
    putchar('\n');

    for (size_t row = 0; row < dataset->count; row++) {
        char time[TIME_TEXT_SIZE];
        fputs(time_format(dataset->times[row], time), stdout);
        print_numbers(dataset->features + row * dataset->inputs, dataset->inputs);
        if (output_type(spec)->is_categorical)
            csv_print_text(stdout, output_class(spec, score_label(dataset, row, 0)));
        else
            print_numbers(dataset->labels + row * dataset->outputs, dataset->outputs);
        putchar('\n');
    }
    char losses[1024];
    dataset_describe_losses(dataset, losses, sizeof losses);
    if (*losses)
        ctl_remark("rows left out: %s", losses);
}

static json_t *list_numbers(const double *numbers, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, message_number(numbers[i]));
    return list;
}

static json_t *row_json(const struct feature_spec *spec, const struct dataset *dataset, size_t row)
{
    char time[TIME_TEXT_SIZE];
    json_t *labels = output_type(spec)->is_categorical
                         ? json_pack("[s]", output_class(spec, score_label(dataset, row, 0)))
                         : list_numbers(dataset->labels + row * dataset->outputs, dataset->outputs);
    return json_pack("{ss so so}", "time", time_format(dataset->times[row], time), "features",
                     list_numbers(dataset->features + row * dataset->inputs, dataset->inputs),
                     "labels", labels);
}

static json_t *rows_json(const struct offline *offline, const struct dataset *dataset)
{
    const struct feature_spec *spec = offline->model->spec;
    json_t *feature_names = json_array();
    for (size_t i = 0; i < dataset->inputs; i++)
        json_array_append_new(feature_names, json_string(spec->features[i].name));
    json_t *label_names = json_array();
    char name[LABEL_NAME_SIZE];
    for (size_t i = 0; i < spec->target_count; i++)
        json_array_append_new(label_names, json_string(label_name(spec, i, name)));
    json_t *rows = json_array();
    for (size_t row = 0; row < dataset->count; row++)
        json_array_append_new(rows, row_json(spec, dataset, row));

    json_t *result = offline_result(offline);
    json_object_set_new(result, "left_out",
                        dataset_losses_to_json(dataset->losses, dataset->loss_count));
    if (dataset->idle > 0)
        json_object_set_new(result, "idle", json_integer((json_int_t)dataset->idle));
    json_object_set_new(result, "features", feature_names);
    json_object_set_new(result, "labels", label_names);
    json_object_set_new(result, "rows", rows);
    return result;
}

static int print_rows(const struct ctl *ctl, const struct offline *offline)
{
    const struct window_size all = {0};
    struct dataset dataset;
    struct error err;
    if (offline_window(offline, &all, &dataset, &err) < 0)
        return ctl_fail(ctl, &err);
    int status = EXIT_DONE;
    if (ctl->json)
        status = remote_show(ctl, rows_json(offline, &dataset), NULL);
    else
        print_csv(offline->model->spec, &dataset);
    dataset_free(&dataset);
    return status;
}

static int run_rows(const struct ctl *ctl, int argc, char **argv)
{
    struct offline offline;
    int status = offline_open(&offline, ctl, argc, argv, OFFLINE_ROWS);
    if (status == EXIT_DONE)
        status = print_rows(ctl, &offline);
    offline_close(&offline);
    return status;
}

const struct command rows_command = {
    .name = "rows",
    .arguments = "-c CONFIG [OPTION...] MODEL FILE...",
    .summary = "Print what a model sees in tables, as CSV: time, features, labels",
    .help = OFFLINE_HELP "\n"
                         "Every labelled row is printed, whatever the model's window.\n"
                         "\n"
                         "  tanhctl rows -c tanhd.ini nox --set lags=0-2 turbine.csv\n",
    .run = run_rows,
};
