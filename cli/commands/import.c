/* tanhctl import */
#include <getopt.h>
#include <inttypes.h>

#include "base/times.h"
#include "commands/remote.h"
#include "commands/table_args.h"
#include "commands/upload.h"
#include "commands/values.h"
#include "protocol/limits.h"

struct import {
    struct table_args tables;
    bool dry_run;
    struct client *client; /* NULL in a dry run that found no daemon. */
    struct error lookup;   /* The first failure of is_category(), which cannot report one. */
    int64_t stored;
};

static bool is_category(void *context, const char *channel)
{
    struct import *import = context;
    struct error err;
    const int found = import->client ? values_has_categories(import->client, channel, &err) : 0;
    /* A header that is no fit name is for the table's reader to report, with its line. */
    if (found < 0 && err.code == ERROR_SYSTEM && import->lookup.code == ERROR_NONE)
        import->lookup = err;
    return found == 1;
}

/* The daemon would refuse such samples, but only after it had stored those before them. */
static int check_not_ahead(const struct import *import, struct error *err)
{
    json_t *status = client_call(import->client, json_pack("{s:s}", "op", "status"), err);
    if (!status)
        return -1;
    const json_t *clock = json_object_get(status, "clock");
    const bool trusted = json_is_true(json_object_get(clock, "trusted"));
    int64_t now;
    const int result = time_parse(field_text(clock, "time"), &now, err);
    json_decref(status);

    for (size_t i = 0; result == 0 && trusted && i < import->tables.table_count; i++) {
        const struct table_summary *summary = table_summary(import->tables.tables[i]);
        char text[TIME_TEXT_SIZE];
        if (summary->samples > 0 && summary->last > now + LIMIT_AHEAD_MINUTES * MINUTE)
            return error_set(err, ERROR_BAD_REQUEST,
                             "%s runs until %s, more than %d minutes ahead of the clock, so "
                             "nothing was stored; check --zone, --date-order and --start",
                             summary->name, time_format(summary->last, text), LIMIT_AHEAD_MINUTES);
    }
    return result;
}

static int import_files(struct import *import, char *const *paths, size_t count, struct error *err)
{
    import->tables.options.is_category = is_category;
    import->tables.options.context = import;
    const int result = table_args_open(&import->tables, paths, count, err);
    if (import->lookup.code != ERROR_NONE)
        *err = import->lookup;
    if (result || import->lookup.code != ERROR_NONE)
        return -1;
    table_args_report(&import->tables);
    if (import->client && check_not_ahead(import, err))
        return -1;
    if (import->dry_run || upload_tables(import->client, import->tables.tables,
                                         import->tables.table_count, &import->stored, err) == 0)
        return 0;
    return error_prefix(err, "stopped after %" PRId64 " samples (importing them again is harmless)",
                        import->stored);
}

static void show_import(json_t *result)
{
    if (json_is_true(json_object_get(result, "dry_run")))
        ctl_say("A dry run: nothing was stored.");
    else
        ctl_say("Stored %lld samples.", field_integer(result, "stored"));
}

static int read_options(const struct ctl *ctl, struct import *import, int argc, char **argv)
{
    static const struct option options[] = {
        {"dry-run", no_argument, NULL, 'n'}, TABLE_ARGS_OPTIONS, {0}};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        struct error err;
        if (option == 'n')
            import->dry_run = true;
        else if (!table_args_owns(option))
            return ctl_bad_option(ctl);
        else if (table_args_take(&import->tables, option, optarg, &err))
            return ctl_usage(ctl, "%s", err.message);
    }
    return optind < argc ? EXIT_DONE : ctl_usage(ctl, "name a file, or - for standard input");
}

static int connect_and_import(const struct ctl *ctl, struct import *import, char *const *paths,
                              size_t count)
{
    struct error err;
    import->client = client_connect(ctl->socket, &err);
    if (!import->client && !import->dry_run)
        return ctl_fail(ctl, &err);
    if (!import->client)
        ctl_remark("warning: with no daemon to ask, no column counts as categories (%s)",
                   err.message);
    if (import_files(import, paths, count, &err))
        return ctl_fail(ctl, &err);
    return remote_show(ctl,
                       json_pack("{s:b, s:b, s:I, s:o}", "ok", true, "dry_run", import->dry_run,
                                 "stored", (json_int_t)import->stored, "files",
                                 table_args_json(&import->tables)),
                       show_import);
}

static int run_import(const struct ctl *ctl, int argc, char **argv)
{
    struct import import = {0};
    int status = read_options(ctl, &import, argc, argv);
    if (status == EXIT_DONE)
        status = connect_and_import(ctl, &import, argv + optind, (size_t)(argc - optind));
    client_close(import.client);
    table_args_free(&import.tables);
    return status;
}

const struct command import_command = {
    .name = "import",
    .arguments = "[--dry-run] [OPTION...] FILE...",
    .summary = "Store the samples of tables, such as CSV files",
    .help = "  --dry-run                  say how the files would be read, and store "
            "nothing\n" TABLE_ARGS_HELP "\n"
            "Every file is checked first, so a broken one stores nothing. Models that use the new\n"
            "samples train when the import ends. - is standard input.\n"
            "\n"
            "  tanhctl import --zone Europe/Madrid january.csv february.csv\n"
            "  tanhctl import --every 1h no_times.csv\n",
    .run = run_import,
};
