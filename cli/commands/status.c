/* tanhctl status */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/array.h"
#include "base/names.h"
#include "base/units.h"
#include "commands/arguments.h"
#include "commands/monitor_report.h"
#include "commands/remote.h"
#include "commands/report.h"

#define ALL SIZE_MAX
#define NAME_COLUMNS 20
#define FEW_FEATURES 6
#define FEW_CHANNELS 3
#define FEATURES_IN_A_LINE 64 /* Bytes, unless one name is longer. */

#define USUAL_ROWS 24     /* What the status must fit when the output is no terminal. */
#define FEWEST_COLUMNS 40 /* Lines are not wrapped on a narrower terminal. */
#define ITEM_INDENT 15    /* The width of REPORT_ITEM. */
#define BULLET_INDENT 4

/* How much is shown. */
struct verbosity {
    bool has_details; /* Or else each model has one line, unless there is only one. */
    size_t features, problems, models, targets, sources;
    size_t rows_per_line; /* What is longer is cut. */
};

/* From the most to the least. The first that fits the screen is used. */
static const struct verbosity verbosities[] = {
    {true, ALL, ALL, ALL, ALL, ALL, ALL},         {true, FEW_FEATURES, ALL, ALL, ALL, ALL, ALL},
    {true, FEW_FEATURES, ALL, ALL, ALL, 2, ALL},  {true, FEW_FEATURES, ALL, ALL, ALL, 0, ALL},
    {false, FEW_FEATURES, ALL, ALL, 1, ALL, ALL}, {false, FEW_FEATURES, ALL, ALL, 1, 2, ALL},
    {false, FEW_FEATURES, ALL, ALL, 1, 0, ALL},   {false, FEW_FEATURES, 6, 8, 1, 0, 2},
    {false, FEW_FEATURES, 4, 6, 1, 0, 2},         {false, FEW_FEATURES, 4, 6, 1, 0, 1},
};

static void show_error(const char *heading, const char *target, const json_t *figures,
                       const char *rows)
{
    const bool classes = strcmp(field_text(figures, "metric"), "error_rate") == 0;
    const char *unit = classes ? "%" : "";
    const double factor = classes ? 100 : 1;
    const char *naive = strcmp(field_text(figures, "baseline"), "last_label") == 0
                            ? "repeating the last label"
                        : classes ? "always naming the commonest class"
                                  : "always predicting the mean";
    const double error = field_number(figures, "error");
    ctl_say(REPORT_ITEM "%s: %.4g%s on %s, against %.4g%s for %s", heading, target,
            classes ? round(1e4 * error) / 100 : error, unit, rows,
            factor * field_number(figures, "baseline_error"), unit, naive);
}

static void show_target(const char *target, const json_t *expected, const json_t *live)
{
    const json_t *better = json_object_get(live, "better");
    if (!json_is_boolean(better))
        show_error("error", target, expected, "held-back rows");
    if (live) {
        char rows[64];
        const json_int_t labels = field_integer(live, "labels");
        snprintf(rows, sizeof rows, labels == 1 ? "the last label" : "the last %lld labels",
                 labels);
        show_error("live error", target, live, rows);
    }
    if (json_object_get(live, "coverage"))
        ctl_say(REPORT_ITEM "%.0f%% of those labels lay within their interval", "coverage",
                100 * field_number(live, "coverage"));
}

/* A back end that has failed is among the problems, with its reason. */
static void show_backend(const json_t *reply, json_t *model)
{
    const json_t *failed = json_object_get(json_object_get(reply, "training"), "passed_over");
    json_t *shown = json_copy(model);
    if (json_equal(failed, json_object_get(model, "passed_over")))
        json_object_del(shown, "passed_over");
    report_backend(shown);
    json_decref(shown);
}

static void show_features(const json_t *features, size_t most)
{
    const size_t count = json_array_size(features), shown = count < most ? count : most;
    const char *heading = "features";
    char line[REPORT_SIZE + 4 * NAME_SIZE] = "";
    for (size_t i = 0; i < shown; i++) {
        const char *name = json_string_value(json_array_get(features, i));
        if (*line && name && strlen(line) + strlen(name) > FEATURES_IN_A_LINE) {
            ctl_say(REPORT_ITEM "%s,", heading, line);
            heading = "";
            *line = '\0';
        }
        text_append(line, sizeof line, "%s%s", *line ? ", " : "", name ? name : "");
    }
    if (count > shown)
        text_append(line, sizeof line, " and %zu more", count - shown);
    if (*line)
        ctl_say(REPORT_ITEM "%s", heading, line);
}

static void show_inputs(const json_t *model, size_t most_features)
{
    const char *channel, *heading = "known";
    json_t *until;
    if (*field_text(model, "delays"))
        ctl_say(REPORT_ITEM "%s", "delays", field_text(model, "delays"));
    show_features(json_object_get(model, "features"), most_features);
    json_object_foreach (json_object_get(model, "known_until"), channel, until) {
        if (json_is_string(until))
            ctl_say(REPORT_ITEM "%s until %.19sZ", heading, channel, json_string_value(until));
        else
            ctl_say(REPORT_ITEM "%s has no samples", heading, channel);
        heading = "";
    }
}

static void show_targets(json_t *model, size_t most_targets)
{
    char text[REPORT_SIZE];
    snprintf(text, sizeof text, REPORT_ITEM, "predicts");
    json_t *targets = json_object_get(model, "expected"), *expected;
    const char *target;
    if (field_is_true(model, "idle"))
        ctl_say(
            REPORT_ITEM "nothing; %s", "predicts",
            field_text(json_object_get(json_object_get(model, "prediction"), "error"), "message"));
    if (json_object_size(targets) <= most_targets)
        report_prediction(text, json_object_get(model, "prediction"));
    size_t shown = 0;
    json_object_foreach (targets, target, expected)
        if (shown++ < most_targets)
            show_target(target, expected, json_object_get(json_object_get(model, "live"), target));
    if (shown > most_targets)
        ctl_say(REPORT_ITEM "%zu in all; --json gives the rest", "targets", shown);
}

static const char *explain_state(const json_t *monitor)
{
    const char *state = field_text(monitor, "state");
    if (field_is_true(monitor, "learning"))
        return "learning what is normal";
    if (strcmp(state, "alarm") == 0)
        return "in alarm";
    if (field_is_true(monitor, "silent"))
        return "silent: no samples come";
    if (strcmp(state, "idle") == 0)
        return "idle: its condition does not hold";
    if (strcmp(state, "unfamiliar") == 0)
        return "unfamiliar: its inputs are beyond those learned, so it raises no alarm";
    return state;
}

static void show_monitor(const json_t *monitor, size_t most_channels)
{
    const json_t *channels = json_object_get(monitor, "channels");
    char text[MONITOR_REPORT_SIZE];
    ctl_say(REPORT_ITEM "%s", "state", explain_state(monitor));
    if (*field_text(monitor, "time"))
        ctl_say(REPORT_ITEM "%.3g at %.19sZ; up to 1 is normal", "score",
                field_number(monitor, "score"), field_text(monitor, "time"));
    for (size_t i = 0; i < json_array_size(channels) && i < most_channels; i++) {
        const json_t *channel = json_array_get(channels, i);
        ctl_say(REPORT_ITEM "%s (score %.3g)", i == 0 ? "worst" : "",
                monitor_report_channel(channel, text), field_number(channel, "score"));
    }
    if (*monitor_report_missing(monitor, text))
        ctl_say(REPORT_ITEM "%s", "missing", text);
}

static bool borrows(const json_t *model)
{
    return field_number(json_object_get(model, "fleet"), "share") > 0;
}

static void show_model(const json_t *reply, const char *name, json_t *model,
                       const struct verbosity *verbosity)
{
    const json_t *round = json_object_get(model, "last_round");
    char text[REPORT_SIZE];
    ctl_say("%s", "");
    if (field_integer(model, "version") == 0)
        ctl_say("%s: no version yet%s", name, borrows(model) ? ", so its model is borrowed" : "");
    else
        ctl_say("%s: version %lld, trained %.19sZ", name, field_integer(model, "version"),
                field_text(model, "trained_at"));
    if (field_is_true(model, "monitor"))
        show_monitor(model, verbosity->targets < FEW_CHANNELS ? verbosity->targets : FEW_CHANNELS);
    else
        show_targets(model, verbosity->targets);
    if (json_object_get(model, "fleet"))
        ctl_say(REPORT_ITEM "%zu, with a share of %.0f%%; \"tanhctl fleet\" lists them", "peers",
                json_array_size(json_object_get(model, "peers")),
                100 * field_number(json_object_get(model, "fleet"), "share"));
    report_parameters(model);
    show_inputs(model, verbosity->features);
    if (field_is_true(round, "promoted") && json_object_get(round, "backend"))
        ctl_say(REPORT_ITEM "%s", "last round", report_figures(round, text));
    else if (json_is_object(round))
        ctl_say(REPORT_ITEM "%s", "last round", field_text(round, "reason"));
    report_rows(round);
    show_backend(reply, model);
    ctl_say(REPORT_ITEM "%s", "waiting for", field_text(model, "waiting_for"));
}

/* The worst that can be said of it in a word or two, or NULL. */
static const char *trouble_of(const json_t *model)
{
    if (field_integer(model, "alarm") > 0)
        return "in alarm";
    if (json_object_get(json_object_get(model, "last_round"), "error"))
        return "round failed";
    if (field_is_true(model, "learning"))
        return "learning";
    if (field_is_true(model, "silent"))
        return "silent";
    if (field_integer(model, "version") == 0)
        return borrows(model) ? "borrowed" : "no version yet";
    if (field_is_true(model, "idle"))
        return "idle";
    if (json_object_get(json_object_get(model, "prediction"), "error"))
        return "cannot predict";
    if (json_array_size(json_object_get(model, "missing")) > 0)
        return "sensor missing";
    static const char *const flags[][2] = {{"drifting", "drifting"},
                                           {"no_better", "no better"},
                                           {"outdated", "outdated"},
                                           {"pinned", "pinned"},
                                           {"paused", "paused"}};
    for (size_t i = 0; i < ARRAY_LENGTH(flags); i++)
        if (field_is_true(model, flags[i][0]))
            return flags[i][1];
    return NULL;
}

static const char *error_text(const json_t *figures, const char *key, char text[UNITS_TEXT_SIZE])
{
    const bool classes = strcmp(field_text(figures, "metric"), "error_rate") == 0;
    snprintf(text, UNITS_TEXT_SIZE, classes ? "%.3g%%" : "%.4g",
             (classes ? 100 : 1) * field_number(figures, key));
    return figures ? text : "-";
}

/* Its errors are those of its first target. */
static void show_model_line(const char *name, const json_t *model)
{
    const json_t *live = json_object_iter_value(json_object_iter(json_object_get(model, "live")));
    const char *trouble = trouble_of(model);
    const char *well = field_is_true(model, "monitor") ? field_text(model, "state") : "working";
    char error[UNITS_TEXT_SIZE], baseline[UNITS_TEXT_SIZE];
    ctl_say("%-*s %7lld %10s %10s  %s", NAME_COLUMNS, name, field_integer(model, "version"),
            error_text(live, "error", error), error_text(live, "baseline_error", baseline),
            trouble ? trouble : well);
}

/* Those in trouble come first. */
static void show_model_table(json_t *models, size_t most)
{
    const char *name;
    json_t *model;
    size_t shown = 0;
    ctl_say("%s", "");
    ctl_say("%-*s %7s %10s %10s  %s", NAME_COLUMNS, "MODEL", "VERSION", "LIVE ERROR", "BASELINE",
            "STATE");
    for (int is_well = 0; is_well <= 1; is_well++)
        json_object_foreach (models, name, model)
            if ((trouble_of(model) == NULL) == is_well && shown++ < most)
                show_model_line(name, model);
    if (shown > most)
        ctl_say("And %zu more. \"tanhctl status MODEL\" shows all of one.", shown - most);
    else
        ctl_say("\"tanhctl status MODEL\" shows all of one.");
}

static void show_alarms(const json_t *reply, size_t most)
{
    const json_t *alarms = json_object_get(reply, "alarms");
    const size_t count = json_array_size(alarms);
    for (size_t i = 0; i < count && i < most; i++)
        monitor_report_open_alarm(json_array_get(alarms, i));
    if (count > most)
        ctl_say("And %zu more; \"tanhctl alarms --open\" lists all.", count - most);
    if (count > 0)
        ctl_say("%s", "");
}

static void show_problems(const json_t *reply, size_t most)
{
    const json_t *problems = json_object_get(reply, "problems");
    const size_t count = json_array_size(problems);
    ctl_say("%s", field_text(reply, "summary"));
    for (size_t i = 0; i < count && i < most; i++) {
        const json_t *problem = json_array_get(problems, i);
        ctl_say("  %c %s", strcmp(field_text(problem, "level"), "error") == 0 ? '!' : '-',
                field_text(problem, "message"));
    }
    if (count > most)
        ctl_say("  - And %zu more; --json gives all.", count - most);
}

static void show_store(const json_t *reply)
{
    const json_t *store = json_object_get(reply, "store");
    const char *retry_at = field_text(json_object_get(reply, "training"), "gpu_retry_at");
    char size[UNITS_TEXT_SIZE], max_size[UNITS_TEXT_SIZE];
    ctl_say("%s", "");
    ctl_say("tanhd %s: %lld samples of %lld channels, %s of %s in %s", field_text(reply, "release"),
            field_integer(reply, "samples"), field_integer(reply, "channels"),
            size_format(field_integer(store, "bytes"), size),
            size_format(field_integer(store, "max_size"), max_size), field_text(store, "folder"));
    if (field_integer(store, "pruned") > 0)
        ctl_say("%lld old samples have made room since the start.", field_integer(store, "pruned"));
    if (field_integer(store, "pruned") > 0 && *field_text(store, "advice")) /* Else a problem. */
        ctl_say("%s", field_text(store, "advice"));
    if (*retry_at)
        ctl_say("The GPU will be tried again in the first round from %s.", retry_at);
}

static void show_all(json_t *reply, const struct verbosity *verbosity)
{
    json_t *models = json_object_get(reply, "models"), *model;
    const char *name;
    show_alarms(reply, verbosity->problems / 2);
    show_problems(reply, verbosity->problems);
    if (json_object_size(models) == 0)
        ctl_say("  - Add a [model NAME] or [monitor NAME] section and run \"tanhctl reload\".");
    show_store(reply);
    if (verbosity->has_details || json_object_size(models) == 1)
        json_object_foreach (models, name, model)
            show_model(reply, name, model, verbosity);
    else if (json_object_size(models) > 0)
        show_model_table(models, verbosity->models);
    report_sources(reply, verbosity->sources);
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

/* Wraps a line between words, with a hanging indent, and cuts it after `most` rows. Returns the
 * rows that it takes. `out` may be NULL. */
static size_t wrap_line(FILE *out, const char *line, size_t columns, size_t most)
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

/* Returns the rows that the status takes, and prints it unless `out` is NULL. The text is caught in
 * memory first: glibc lets a program point standard output elsewhere. */
static size_t print_wrapped(FILE *out, json_t *reply, const struct verbosity *verbosity)
{
    char *text = NULL;
    size_t size, rows = 0;
    FILE *real = stdout, *memory = open_memstream(&text, &size);
    if (!memory) {
        ctl_remark("tanhctl: out of memory");
        return 0;
    }
    stdout = memory;
    show_all(reply, verbosity);
    stdout = real;
    fclose(memory);
    const size_t columns = measure_screen().columns;
    for (char *rest = text; rest && *rest;)
        rows += wrap_line(out, strsep(&rest, "\n"), columns, verbosity->rows_per_line);
    free(text);
    return rows;
}

/* The prompt that follows takes a row too. */
static void show_status(json_t *reply)
{
    const struct verbosity *verbosity = verbosities,
                           *last = verbosities + ARRAY_LENGTH(verbosities) - 1;
    while (verbosity < last && print_wrapped(NULL, reply, verbosity) >= measure_screen().rows)
        verbosity++;
    print_wrapped(stdout, reply, verbosity);
}

static void show_one_model(json_t *reply)
{
    print_wrapped(stdout, reply, &(struct verbosity){true, ALL, ALL, ALL, ALL, 0, ALL});
}

static int run_status(const struct ctl *ctl, int argc, char **argv)
{
    if (args_expect(ctl, argc, argv, 0, 1))
        return EXIT_USAGE;
    json_t *request = remote_request("status", argv[optind]);
    return remote_run(ctl, request, optind < argc ? show_one_model : show_status);
}

const struct command status_command = {
    .name = "status",
    .arguments = "[MODEL]",
    .summary = "Say whether it is working and, if not, why",
    .help = "Gives open alarms, a verdict, what is wrong, and as much of the models and sources\n"
            "as fits the screen. With MODEL, it gives all of that one.\n"
            "\n"
            "  tanhctl status\n"
            "  tanhctl --json status nox\n",
    .run = run_status,
};
