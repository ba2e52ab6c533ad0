#include "commands/offline.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/name_map.h"
#include "base/units.h"
#include "commands/report.h"
#include "config/load.h"
#include "features/delays.h"
#include "features/marked_rows.h"
#include "tables/mark_file.h"

#define MOST_FEATURES_SHOWN 16

#define OPTION_SET 's'
#define OPTION_WARM_UP 'w'
#define OPTION_LABEL_DELAY 'l'
#define OPTION_REPORT 'r'
#define OPTION_MARKS 'm'
#define OPTION_TRUTH 't'
#define OPTION_BASELINE 'b'

struct arguments {
    const char *config;
    const char **assignments;
    size_t assignment_count;
};

/* One table on its way into the set. */
struct loading {
    struct sample_set *samples;
    const char **channels; /* For each column; NULL if the model does not read it. */
};

static int take_option(struct offline *offline, struct arguments *arguments, int option,
                       struct error *err)
{
    if (option == 'c')
        arguments->config = optarg;
    else if (option == 'o')
        offline->output = optarg;
    else if (option == OPTION_REPORT)
        offline->report = optarg;
    else if (option == OPTION_MARKS)
        offline->marks = optarg;
    else if (option == OPTION_TRUTH)
        offline->truth = optarg;
    else if (option == OPTION_BASELINE)
        offline->baseline = optarg;
    else if (option == OPTION_SET)
        arguments->assignments[arguments->assignment_count++] = optarg;
    else if (option == OPTION_WARM_UP)
        return duration_parse(optarg, &offline->warm_up, err) ? error_prefix(err, "--warm-up") : 0;
    else if (option == OPTION_LABEL_DELAY)
        return duration_parse(optarg, &offline->label_delay, err)
                   ? error_prefix(err, "--label-delay")
                   : 0;
    else
        return table_args_take(&offline->tables, option, optarg, err);
    return 0;
}

static int read_options(struct offline *offline, const struct ctl *ctl, int argc, char **argv,
                        enum offline_kind kind, struct arguments *arguments)
{
    static const struct option all[] = {
        {"warm-up", required_argument, NULL, OPTION_WARM_UP},
        {"label-delay", required_argument, NULL, OPTION_LABEL_DELAY},
        {"report", required_argument, NULL, OPTION_REPORT},
        {"truth", required_argument, NULL, OPTION_TRUTH},
        {"baseline", required_argument, NULL, OPTION_BASELINE},
        {"output", required_argument, NULL, 'o'},
        {"config", required_argument, NULL, 'c'},
        {"set", required_argument, NULL, OPTION_SET},
        {"marks", required_argument, NULL, OPTION_MARKS},
        TABLE_ARGS_OPTIONS,
        {0}};
    static const size_t firsts[] = {[OFFLINE_BACKTEST] = 0, [OFFLINE_FIT] = 5, [OFFLINE_ROWS] = 6};
    const char *letters = kind == OFFLINE_ROWS ? "c:" : "c:o:";
    for (int option; (option = getopt_long(argc, argv, letters, all + firsts[kind], NULL)) != -1;) {
        struct error err;
        if (option == '?')
            return ctl_bad_option(ctl);
        if (take_option(offline, arguments, option, &err) < 0)
            return ctl_usage(ctl, "%s", err.message);
    }
    if (argc - optind < 2)
        return ctl_usage(ctl, "name a model and at least one file, or - for standard input");
    if (kind == OFFLINE_BACKTEST && offline->warm_up < 0 && !offline->baseline)
        return ctl_usage(ctl,
                         "give --warm-up, the time that the first round learns from, such as 7d");
    if (offline->report && !*offline->report)
        return ctl_usage(ctl, "--report needs a file, such as report.html");
    if (offline->report && offline->output && strcmp(offline->report, offline->output) == 0)
        return ctl_usage(ctl, "-o and --report name the same file");
    return EXIT_DONE;
}

static int find_model(struct offline *offline, const struct arguments *arguments, const char *name,
                      struct error *err)
{
    const struct settings_overrides overrides = {name, arguments->assignments,
                                                 arguments->assignment_count};
    offline->settings = settings_load(arguments->config, &overrides, err);
    if (!offline->settings)
        return -1;
    offline->model = settings_model(offline->settings, name, err);
    if (!offline->model)
        return -1;
    if (offline->model->spec->is_monitor && offline->label_delay >= 0)
        return error_set(err, ERROR_CONFIG, "%s is a monitor, and has no labels for --label-delay",
                         name);
    if (!offline->model->spec->is_monitor && (offline->truth || offline->baseline))
        return error_set(err, ERROR_CONFIG,
                         "--truth and --baseline are for a monitor, and %s is a model", name);
    if (offline->truth && feature_spec_find(offline->model->spec, offline->truth, NULL))
        return error_set(err, ERROR_CONFIG, "the monitor reads %s, so that cannot be the --truth",
                         offline->truth);
    return 0;
}

static bool is_category(void *context, const char *channel)
{
    return settings_categories(context, channel) != NULL;
}

static int refuse_absent(const struct table_args *tables, const char *name, struct error *err)
{
    struct nearest_name nearest = {.wanted = name};
    for (size_t i = 0; i < tables->table_count; i++) {
        const struct table_summary *summary = table_summary(tables->tables[i]);
        for (size_t k = 0; k < summary->skipped_count; k++)
            if (name_equal(summary->skipped[k], name))
                return error_set(err, ERROR_MISSING_INPUT,
                                 "%s holds text; list its words as categories under [channel %s]",
                                 name, name);
        for (size_t k = 0; k < summary->column_count; k++)
            nearest_name_offer(&nearest, summary->columns[k]);
    }
    error_set(err, ERROR_MISSING_INPUT, "the model needs %s, but no file has samples of it", name);
    return nearest_name_suggest(&nearest, err);
}

static int check_all_found(const struct table_args *tables, const struct channel_need *needs,
                           size_t count, const struct name_map *found, struct error *err)
{
    for (size_t i = 0; i < count;) {
        const struct channel_spec *channel = needs[i].read.channel;
        bool is_found = false;
        for (; i < count && needs[i].read.channel == channel; i++)
            is_found = is_found || name_map_get(found, needs[i].name);
        if (!is_found)
            return refuse_absent(tables, channel->name, err);
    }
    return 0;
}

static int add_sample(void *context, size_t column, const struct sample *sample, struct error *err)
{
    const struct loading *loading = context;
    const char *channel = loading->channels[column];
    return channel ? sample_set_add(loading->samples, channel, sample, err) : 0;
}

static int load_table(struct sample_set *samples, struct table *table,
                      const struct name_map *wanted, struct name_map *found, struct error *err)
{
    const struct table_summary *summary = table_summary(table);
    struct loading loading = {samples, calloc(summary->column_count, sizeof *loading.channels)};
    if (!loading.channels)
        return error_no_memory(err);
    int result = 0;
    for (size_t i = 0; result == 0 && i < summary->column_count; i++) {
        struct channel_need *need = name_map_get(wanted, summary->columns[i]);
        if (need) {
            loading.channels[i] = need->name;
            result = name_map_put(found, need->name, need, err);
        }
    }
    if (result == 0)
        result = table_read(table, add_sample, &loading, err);
    free(loading.channels);
    return result;
}

/* `truth` is one more channel to load, or NULL. */
static int load_samples(struct sample_set **samples, const struct feature_spec *spec,
                        const char *truth, const struct table_args *tables, struct error *err)
{
    struct channel_need extra = {.name = truth};
    struct name_map wanted = {0};
    struct name_map found = {0};
    *samples = sample_set_create(err);
    int result = *samples ? 0 : -1;
    if (result == 0 && truth)
        result = name_map_put(&wanted, truth, &extra, err);
    for (size_t i = 0; result == 0 && i < spec->need_count; i++)
        result = name_map_put(&wanted, spec->needs[i].name, &spec->needs[i], err);
    for (size_t i = 0; result == 0 && i < tables->table_count; i++)
        result = load_table(*samples, tables->tables[i], &wanted, &found, err);
    if (result == 0)
        result = check_all_found(tables, spec->needs, spec->need_count, &found, err);
    if (result == 0 && truth && !name_map_get(&found, truth)) {
        refuse_absent(tables, truth, err);
        result = error_prefix(err, "--truth");
    }
    name_map_clear(&wanted, NULL);
    name_map_clear(&found, NULL);
    return result;
}

/* It is read with the options of the other files. */
static int load_baseline(struct offline *offline, struct error *err)
{
    struct table_args tables = {.options = offline->tables.options};
    int result = table_args_open(&tables, (char *const[]){(char *)offline->baseline}, 1, err);
    if (result == 0) {
        table_args_report(&tables);
        result = load_samples(&offline->baseline_samples, offline->spec, NULL, &tables, err);
    }
    table_args_free(&tables);
    return result ? error_prefix(err, "--baseline") : 0;
}

/* No pattern matches the truth. */
static int match_patterns(struct offline *offline, struct error *err)
{
    const char **columns = NULL;
    size_t count = 0, capacity = 0;
    for (size_t i = 0; i < offline->tables.table_count; i++) {
        const struct table_summary *summary = table_summary(offline->tables.tables[i]);
        const char **grown = (const char **)array_grow(
            (void *)columns, &capacity, count + summary->column_count + 1, sizeof *columns);
        if (!grown) {
            free((void *)columns);
            return error_no_memory(err);
        }
        columns = grown;
        for (size_t k = 0; k < summary->column_count; k++)
            if (!offline->truth || !name_equal(summary->columns[k], offline->truth))
                columns[count++] = summary->columns[k];
    }
    offline->spec = settings_monitor_spec(offline->settings, offline->model, columns, count, err);
    free((void *)columns);
    if (!offline->spec)
        return error_prefix(err, "monitor %s", offline->model->name);
    if (offline->spec->watched_count == 0)
        return error_set(err, ERROR_MISSING_INPUT, "no column matches the channels of %s",
                         offline->model->name);
    return 0;
}

static int make_spec(struct offline *offline, struct error *err)
{
    if (offline->model->spec->is_monitor)
        return match_patterns(offline, err);
    offline->spec = feature_spec_copy(offline->model->spec, err);
    return offline->spec ? 0 : -1;
}

static int load_marks(struct offline *offline, struct error *err)
{
    struct mark_list marks = {0};
    int result = mark_file_read(offline->marks, &offline->tables.options, &marks, err);
    size_t taken = 0;
    for (size_t i = 0; result == 0 && i < marks.count; i++) {
        if (mark_concerns(&marks.items[i], offline->model->name, offline->spec)) {
            result = sample_set_add_mark(offline->samples, &marks.items[i], err);
            taken++;
        }
    }
    if (result == 0 && taken < marks.count)
        ctl_remark("%s: %zu of %zu marks are of other models or channels", offline->marks,
                   marks.count - taken, marks.count);
    mark_list_free(&marks);
    return result;
}

static int load(struct offline *offline, const struct arguments *arguments, char **operands,
                size_t count, bool trains, struct error *err)
{
    if (find_model(offline, arguments, operands[0], err) < 0)
        return -1;
    const struct runner runner = settings_runner(offline->settings, NULL);
    if (trains)
        runner_wake_gpu(&runner);
    offline->tables.options.is_category = is_category;
    offline->tables.options.waveforms = offline->settings->waveform_specs;
    offline->tables.options.context = offline->settings;
    if (table_args_open(&offline->tables, operands + 1, count - 1, err) < 0)
        return -1;
    table_args_report(&offline->tables);
    size_t cursor = 0;
    for (const char *name; (name = settings_next_formula(offline->settings, &cursor));)
        table_args_report_computed(&offline->tables, name);
    if (make_spec(offline, err) ||
        load_samples(&offline->samples, offline->spec, offline->truth, &offline->tables, err) ||
        (offline->baseline && load_baseline(offline, err)))
        return -1;
    offline->source = sample_set_source(offline->samples);
    offline->source.model = offline->model->name;
    return offline->marks ? load_marks(offline, err) : 0;
}

int offline_open(struct offline *offline, const struct ctl *ctl, int argc, char **argv,
                 enum offline_kind kind)
{
    *offline = (struct offline){.warm_up = -1, .label_delay = -1};
    struct error err;
    struct arguments arguments = {.config = SETTINGS_DEFAULT_PATH,
                                  .assignments = calloc((size_t)argc, sizeof(const char *))};
    if (!arguments.assignments) {
        error_no_memory(&err);
        return ctl_fail(ctl, &err);
    }
    int status = read_options(offline, ctl, argc, argv, kind, &arguments);
    if (status == EXIT_DONE && load(offline, &arguments, argv + optind, (size_t)(argc - optind),
                                    kind != OFFLINE_ROWS, &err) < 0) {
        status = ctl_fail(ctl, &err);
        if (err.code == ERROR_UNKNOWN_MODEL) /* The arguments and the configuration disagree. */
            status = EXIT_USAGE;
    }
    free(arguments.assignments);
    return status;
}

void offline_close(struct offline *offline)
{
    runner_await_gpu();
    sample_set_free(offline->samples);
    sample_set_free(offline->baseline_samples);
    feature_spec_free(offline->spec);
    table_args_free(&offline->tables);
    settings_free(offline->settings);
}

int offline_window(const struct offline *offline, const struct window_size *size,
                   struct dataset *dataset, struct error *err)
{
    const struct feature_spec *spec = offline->model->spec;
    if (dataset_build(dataset, spec, size, &offline->source, INT64_MAX, err) < 0)
        return -1;
    if (dataset->count > 0)
        return 0;
    char losses[1024];
    dataset_describe_losses(dataset, losses, sizeof losses);
    const bool is_all_marked = dataset->marked > 0 && dataset->left_out + dataset->idle == 0;
    const bool is_all_idle = dataset->idle > 0 && dataset->left_out + dataset->marked == 0;
    dataset_free(dataset);
    if (is_all_marked)
        return error_set(err, ERROR_MISSING_INPUT, "every row is marked");
    if (is_all_idle)
        return error_set(err, ERROR_MISSING_INPUT, "every row is idle; check when and settle");
    if (*losses)
        return error_set(err, ERROR_MISSING_INPUT,
                         "no row is complete: %s; check step, lags and hold against the times of "
                         "the samples",
                         losses);
    return error_set(err, ERROR_MISSING_INPUT,
                     "there are no labels: no sample of %s is a reading by the channel's rules",
                     spec->targets[0].name);
}

const char **offline_file_names(const struct offline *offline, struct error *err)
{
    const char **names = calloc_or_error(offline->tables.table_count, sizeof *names, err);
    for (size_t i = 0; names && i < offline->tables.table_count; i++)
        names[i] = table_summary(offline->tables.tables[i])->name;
    return names;
}

json_t *offline_result(const struct offline *offline)
{
    return json_pack("{sb ss so}", "ok", true, "model", offline->model->name, "files",
                     table_args_json(&offline->tables));
}

void offline_add_features(json_t *result, const struct feature_spec *spec)
{
    json_t *names = json_array();
    for (size_t i = 0; i < spec->feature_count; i++)
        json_array_append_new(names, json_string(spec->features[i].name));
    json_object_set_new(result, "features", names);
    char delays[DELAYS_TEXT_SIZE];
    if (spec->is_auto)
        json_object_set_new(result, "delays", json_string(delays_describe(spec, delays)));
}

void offline_show_features(const json_t *result)
{
    const json_t *names = json_object_get(result, "features");
    const char *delays = json_string_value(json_object_get(result, "delays"));
    if (!delays)
        return;
    char list[MOST_FEATURES_SHOWN * NAME_SIZE] = "";
    const size_t count = json_array_size(names);
    for (size_t i = 0; i < count && i < MOST_FEATURES_SHOWN; i++)
        text_append(list, sizeof list, "%s%s", i ? ", " : "",
                    json_string_value(json_array_get(names, i)));
    if (count > MOST_FEATURES_SHOWN)
        text_append(list, sizeof list, " and %zu more", count - MOST_FEATURES_SHOWN);
    ctl_say(REPORT_ITEM "%s", "features", list);
    ctl_say(REPORT_ITEM "%s", "delays", *delays ? delays : "none found");
}
