/* tanhctl suggest */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/array.h"
#include "base/name_map.h"
#include "base/names.h"
#include "commands/command.h"
#include "commands/table_args.h"
#include "config/load.h"
#include "suggest/trial.h"

#define OPTION_TARGET 't'
#define OPTION_HORIZON 'H'

struct suggestion {
    const char *target;
    struct table_args tables;
    struct name_map texts; /* The columns that are read as words. */
    struct sample_set *samples;
    struct proposal proposal;
};

static int read_options(struct suggestion *suggestion, const struct ctl *ctl, int argc, char **argv)
{
    static const struct option options[] = {{"target", required_argument, NULL, OPTION_TARGET},
                                            {"horizon", required_argument, NULL, OPTION_HORIZON},
                                            TABLE_ARGS_OPTIONS,
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        struct error err;
        if (option == '?')
            return ctl_bad_option(ctl);
        if (option == OPTION_TARGET)
            suggestion->target = optarg;
        else if (option == OPTION_HORIZON &&
                 horizon_parse(optarg, &suggestion->proposal.horizon, &err))
            return ctl_usage(ctl, "--horizon: %s", err.message);
        else if (option != OPTION_HORIZON &&
                 table_args_take(&suggestion->tables, option, optarg, &err))
            return ctl_usage(ctl, "%s", err.message);
    }
    if (optind == argc)
        return ctl_usage(ctl, "name a table, such as a CSV file");
    if (suggestion->proposal.horizon.farthest > 0 && !suggestion->target)
        return ctl_usage(ctl, "--horizon needs --target, the column to forecast");
    return EXIT_DONE;
}

static bool is_text(void *texts, const char *channel)
{
    return name_map_get(texts, channel) != NULL;
}

/* Which columns hold words shows only when a file has been read, so a file with any is read again.
 * A pipe cannot be. */
static int open_tables(struct suggestion *suggestion, char *const *paths, size_t count,
                       struct error *err)
{
    struct table_args *tables = &suggestion->tables;
    if (table_args_open(tables, paths, count, err))
        return -1;
    bool can_read_again = true;
    for (size_t i = 0; i < count; i++) {
        const struct table_summary *summary = table_summary(tables->tables[i]);
        struct stat file;
        can_read_again &=
            strcmp(paths[i], "-") != 0 && stat(paths[i], &file) == 0 && S_ISREG(file.st_mode);
        for (size_t k = 0; k < summary->skipped_count; k++)
            if (name_map_put(&suggestion->texts, summary->skipped[k], suggestion, err))
                return -1;
        for (size_t k = 0; k < summary->column_count; k++)
            if (column_may_hold_states(summary->types[k]) &&
                name_map_put(&suggestion->texts, summary->columns[k], suggestion, err))
                return -1;
    }
    if (!can_read_again && suggestion->target && is_text(&suggestion->texts, suggestion->target))
        return error_set(err, ERROR_BAD_REQUEST,
                         "%s holds words, which takes reading the table twice; save it as a file",
                         suggestion->target);
    if (!can_read_again || suggestion->texts.count == 0)
        return 0;
    table_args_close(tables);
    tables->options.is_category = is_text;
    tables->options.guesses_categories = true;
    tables->options.context = &suggestion->texts;
    return table_args_open(tables, paths, count, err);
}

struct loading {
    struct sample_set *samples;
    const char *const *columns;
};

static int add_sample(void *context, size_t column, const struct sample *sample, struct error *err)
{
    const struct loading *loading = context;
    return sample_set_add(loading->samples, loading->columns[column], sample, err);
}

static int add_channel(struct suggestion *suggestion, const struct column *column, size_t *capacity,
                       struct error *err)
{
    struct proposal *proposal = &suggestion->proposal;
    struct proposed_channel *channels =
        array_grow(proposal->channels, capacity, proposal->count + 1, sizeof *channels);
    if (!channels)
        return error_no_memory(err);
    proposal->channels = channels;
    struct proposed_channel *channel = &channels[proposal->count++];
    *channel = (struct proposed_channel){.has_unit = column_has_unit(column)};
    const struct sample_source source = sample_set_source(suggestion->samples);
    return profile_make(&channel->profile, column->name, &source, err);
}

static int load_channels(struct suggestion *suggestion, struct error *err)
{
    const struct table_args *tables = &suggestion->tables;
    suggestion->samples = sample_set_create(err);
    int result = suggestion->samples ? 0 : -1;
    for (size_t i = 0; result == 0 && i < tables->table_count; i++) {
        struct loading loading = {suggestion->samples, table_summary(tables->tables[i])->columns};
        result = table_read(tables->tables[i], add_sample, &loading, err);
    }
    struct name_map seen = {0};
    size_t capacity = 0;
    for (size_t i = 0; result == 0 && i < tables->table_count; i++) {
        const struct table_summary *summary = table_summary(tables->tables[i]);
        for (size_t k = 0; result == 0 && k < summary->column_count; k++)
            if (!name_map_get(&seen, summary->columns[k]) &&
                (name_map_put(&seen, summary->columns[k], suggestion, err) ||
                 add_channel(suggestion, summary->types[k], &capacity, err)))
                result = -1;
    }
    name_map_clear(&seen, NULL);
    return result;
}

static int find_target(struct proposal *proposal, const char *name, struct error *err)
{
    struct nearest_name nearest = {.wanted = name};
    char names[1024] = "";
    for (size_t i = 0; i < proposal->count; i++) {
        const char *each = proposal->channels[i].profile.name;
        if (name_equal(each, name)) {
            proposal->target = &proposal->channels[i];
            return 0;
        }
        nearest_name_offer(&nearest, each);
        if (strlen(names) + strlen(each) + sizeof ", , ..." < sizeof names)
            text_append(names, sizeof names, "%s%s", i ? ", " : "", each);
        else if (!strstr(names, ", ..."))
            text_append(names, sizeof names, ", ...");
    }
    error_set(err, ERROR_CONFIG,
              "--target: \"%.512s\" is not among the columns that have readings: %s", name, names);
    return nearest_name_suggest(&nearest, err);
}

/* Returns the text, which the caller frees, or NULL. */
static char *format_proposal(const struct proposal *proposal)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    proposal_write(proposal, out);
    if (fclose(out) == 0)
        return text;
    free(text);
    return NULL;
}

/* What the backtest found goes in front, as comments, so that the whole is a configuration file. */
static int print_suggestion(const struct ctl *ctl, const struct suggestion *suggestion)
{
    const struct proposal *proposal = &suggestion->proposal;
    struct error err;
    char *config = format_proposal(proposal), *text = NULL, step[UNITS_TEXT_SIZE];
    size_t size;
    struct settings *settings =
        config ? settings_parse(config, "the suggestion", "/", NULL, &err) : NULL;
    if (config && !settings) {
        free(config);
        return ctl_fail(ctl, &err);
    }
    FILE *out = settings ? open_memstream(&text, &size) : NULL;
    json_t *figures = NULL;
    if (out) {
        figures =
            trial_run(proposal, settings, suggestion->samples, user_kernel_cache(), out, &err);
        if (!figures)
            fprintf(out, "; No backtest could be made: %s\n", make_printable(err.message));
        fprintf(out, "\n%s", config);
    }
    int status = EXIT_DONE;
    if (!out || fclose(out) != 0) {
        error_no_memory(&err);
        status = ctl_fail(ctl, &err);
    } else if (ctl->json) {
        json_t *result =
            json_pack("{sb ss ss ss sO? so}", "ok", true, "model", proposal->name, "step",
                      duration_format(proposal->step, step), "config", text, "backtest", figures,
                      "files", table_args_json(&suggestion->tables));
        status = ctl_print_json(result);
        json_decref(result);
    } else {
        fputs(text, stdout);
    }
    json_decref(figures);
    free(text);
    settings_free(settings);
    free(config);
    return status;
}

static int propose(struct suggestion *suggestion, char *const *paths, size_t count,
                   struct error *err)
{
    if (open_tables(suggestion, paths, count, err))
        return -1;
    table_args_report(&suggestion->tables);
    if (load_channels(suggestion, err) ||
        (suggestion->target && find_target(&suggestion->proposal, suggestion->target, err)))
        return -1;
    suggestion->proposal.path = paths[0];
    suggestion->proposal.zone = suggestion->tables.zone ? zone_name(suggestion->tables.zone) : NULL;
    suggestion->proposal.now = time(NULL) * SECOND;
    return proposal_make(&suggestion->proposal, err);
}

static int run_suggest(const struct ctl *ctl, int argc, char **argv)
{
    struct suggestion suggestion = {0};
    struct error err;
    int status = read_options(&suggestion, ctl, argc, argv);
    if (status == EXIT_DONE)
        status = propose(&suggestion, argv + optind, (size_t)(argc - optind), &err)
                     ? ctl_fail(ctl, &err)
                     : print_suggestion(ctl, &suggestion);
    for (size_t i = 0; i < suggestion.proposal.count; i++)
        profile_free(&suggestion.proposal.channels[i].profile);
    free(suggestion.proposal.channels);
    sample_set_free(suggestion.samples);
    name_map_clear(&suggestion.texts, NULL);
    table_args_free(&suggestion.tables);
    return status;
}

const struct command suggest_command = {
    .name = "suggest",
    .arguments = "[OPTION...] FILE... [--target COLUMN [--horizon D]]",
    .summary = "Print a configuration that suits a table, and what a quick backtest of it found",
    .help = "  --target COLUMN            what to predict; without it, a monitor is suggested\n"
            "  --horizon D                forecasts the target this far ahead, such as 2h or "
            "1h-24h\n" TABLE_ARGS_HELP "\n"
            "The findings are comments, so the output can be saved and used as it is.\n"
            "\n"
            "  tanhctl suggest turbine.csv\n"
            "  tanhctl suggest turbine.csv --target NOX > nox.ini\n",
    .run = run_suggest,
};
