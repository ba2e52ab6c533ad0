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
#include "train/feature_search.h"

#define LABEL_NAME_SIZE (NAME_SIZE + 32)

/* With a horizon, a target may be a feature too, so its label is named for the steps ahead. */
static const char *label_name(const struct feature_spec *spec, size_t value,
                              char name[LABEL_NAME_SIZE])
{
    if (spec->horizon == 0)
        return feature_spec_target_name(spec, value);
    snprintf(name, LABEL_NAME_SIZE, "%s[+%" PRId64 "]", feature_spec_target_name(spec, value),
             spec->outputs[value].horizon / spec->step);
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
    for (size_t i = 0; i < spec->value_count; i++)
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

static json_t *rows_json(const struct offline *offline, const struct feature_spec *spec,
                         const struct dataset *dataset)
{
    json_t *label_names = json_array();
    char name[LABEL_NAME_SIZE];
    for (size_t i = 0; i < spec->value_count; i++)
        json_array_append_new(label_names, json_string(label_name(spec, i, name)));
    json_t *rows = json_array();
    for (size_t row = 0; row < dataset->count; row++)
        json_array_append_new(rows, row_json(spec, dataset, row));

    json_t *result = offline_result(offline);
    json_object_set_new(result, "left_out",
                        dataset_losses_to_json(dataset->losses, dataset->loss_count));
    if (dataset->idle > 0)
        json_object_set_new(result, "idle", json_integer((json_int_t)dataset->idle));
    offline_add_features(result, spec);
    json_object_set_new(result, "labels", label_names);
    json_object_set_new(result, "rows", rows);
    return result;
}

/* With `features = auto`, it may set *chosen to the spec that the rows then have. */
static int read_rows(const struct offline *offline, struct dataset *dataset,
                     struct feature_spec **chosen, struct error *err)
{
    const struct window_size all = {0};
    struct feature_finding finding = {0};
    if (offline_window(offline, &all, dataset, err))
        return -1;
    if (offline->model->spec->is_auto && feature_search_run(&finding, offline->model->spec, dataset,
                                                            &offline->source, INT64_MAX, err))
        return -1;
    *chosen = finding.spec;
    if (!*chosen)
        return 0;
    dataset_free(dataset);
    return dataset_build(dataset, *chosen, &all, &offline->source, INT64_MAX, err);
}

static int print_rows(const struct ctl *ctl, const struct offline *offline)
{
    struct dataset dataset = {0};
    struct feature_spec *chosen = NULL;
    struct error err;
    int status = read_rows(offline, &dataset, &chosen, &err) ? ctl_fail(ctl, &err) : EXIT_DONE;
    const struct feature_spec *spec = chosen ? chosen : offline->model->spec;
    if (status == EXIT_DONE && ctl->json)
        status = remote_show(ctl, rows_json(offline, spec, &dataset), NULL);
    else if (status == EXIT_DONE)
        print_csv(spec, &dataset);
    dataset_free(&dataset);
    feature_spec_free(chosen);
    return status;
}

static int run_rows(const struct ctl *ctl, int argc, char **argv)
{
    struct offline offline;
    int status = offline_open(&offline, ctl, argc, argv, OFFLINE_ROWS);
    if (status == EXIT_DONE && offline.spec->is_monitor)
        status = ctl_usage(ctl, "%s is a monitor, which has no labelled rows; try backtest",
                           offline.model->name);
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
