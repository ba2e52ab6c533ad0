/* tanhctl import
 *
 * Every file is checked whole, and then streamed to the daemon in bounded memory, as pipelined
 * `write` requests in the form with "channels" and "rows". The rows are written as text, since
 * building them as JSON values first would take longer than all the rest of an import. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/name_map.h"
#include "base/times.h"
#include "base/units.h"
#include "commands/remote.h"
#include "commands/table_args.h"
#include "protocol/json_writer.h"
#include "protocol/limits.h"

/* By a rough count of bytes. Escapes make text at most six times as long, which still fits. */
#define REQUEST_BYTES (LIMIT_REQUEST_BYTES / 16)
/* Enough that reading the file, parsing and the disk all work at once. */
#define REQUESTS_AHEAD 4

struct upload {
    struct client *client;
    const struct table_summary *table;
    const struct name_map *computed;
    int64_t stored;
    size_t unanswered;
    size_t most_samples; /* In a request. */

    /* The request being filled. It names only the columns that it has samples of. */
    struct json_writer line;
    json_t *channels;
    size_t channel_bytes, samples;
    size_t *places; /* For each column: its place in a row, where the time's is 0; or 0. */
    size_t filled;  /* Places of the last row. 0 before the first. */
    int64_t time;   /* Of that row. */
};

static int await_replies(struct upload *upload, size_t may_remain, struct error *err)
{
    for (; upload->unanswered > may_remain; upload->unanswered--) {
        json_t *reply = client_reply(upload->client, err);
        if (!reply)
            return -1;
        upload->stored += field_integer(reply, "stored");
        json_decref(reply);
    }
    return 0;
}

static void start_request(struct upload *upload)
{
    json_array_clear(upload->channels);
    memset(upload->places, 0, upload->table->column_count * sizeof *upload->places);
    upload->filled = upload->line.size = upload->channel_bytes = upload->samples = 0;
    json_writer_open(&upload->line, NULL, '{');
    json_writer_text(&upload->line, "op", "write");
    json_writer_open(&upload->line, "rows", '[');
}

/* An "import_end" of false tells the daemon that more is coming, so it does not train on half. */
static int send_request(struct upload *upload, bool last, struct error *err)
{
    struct json_writer *line = &upload->line;
    json_writer_close(line, upload->filled ? "]]" : "]");
    json_writer_value(line, "channels", json_incref(upload->channels));
    json_writer_flag(line, "import_end", last);
    json_writer_close(line, "}\n");
    if (line->failed)
        return error_no_memory(err);
    if (client_send_line(upload->client, line->text, line->size, err))
        return -1;
    start_request(upload);
    upload->unanswered++;
    return await_replies(upload, last ? 0 : REQUESTS_AHEAD, err);
}

/* Goes on with the last row if the place is still to come in it. */
static void move_to(struct upload *upload, int64_t time, size_t place)
{
    if (upload->filled == 0 || time != upload->time || place < upload->filled) {
        char text[TIME_TEXT_SIZE];
        if (upload->filled > 0)
            json_writer_close(&upload->line, "]");
        json_writer_open(&upload->line, NULL, '[');
        json_writer_text(&upload->line, NULL, time_format(time, text));
        upload->time = time;
        upload->filled = 1;
    }
    for (; upload->filled < place; upload->filled++)
        json_writer_text(&upload->line, NULL, "");
    upload->filled++;
}

/* json_writer_number() gives 17 digits, which the daemon would take longer to read. */
static void put_value(struct json_writer *line, const struct sample *sample)
{
    if (sample->kind == SAMPLE_WORD) {
        json_writer_text(line, NULL, sample->word);
        return;
    }
    char number[UNITS_TEXT_SIZE];
    json_writer_close(line, ",");
    json_writer_close(line,
                      sample->kind == SAMPLE_GAP ? "null" : number_format(sample->number, number));
}

static int add_sample(void *context, size_t column, const struct sample *sample, struct error *err)
{
    struct upload *upload = context;
    if (!upload->places[column]) {
        const char *channel = upload->table->columns[column];
        if (name_map_get(upload->computed, channel))
            return 0;
        if (json_array_append_new(upload->channels, json_string(channel)) != 0)
            return error_no_memory(err);
        upload->places[column] = json_array_size(upload->channels);
        upload->channel_bytes += strlen(channel) + 3;
    }
    move_to(upload, sample->time, upload->places[column]);
    put_value(&upload->line, sample);
    upload->samples += 1 + (sample->kind == SAMPLE_WORD ? strlen(sample->word) / 16 : 0);
    const bool is_full = upload->line.size + upload->channel_bytes >= REQUEST_BYTES ||
                         upload->samples >= upload->most_samples;
    return is_full ? send_request(upload, false, err) : 0;
}

static int upload_table(struct upload *upload, struct table *table, bool last, struct error *err)
{
    upload->table = table_summary(table);
    free(upload->places);
    upload->places = calloc(upload->table->column_count, sizeof *upload->places);
    if (!upload->places)
        return error_no_memory(err);
    start_request(upload);
    if (table_read(table, add_sample, upload, err))
        return -1;
    return send_request(upload, last, err);
}

/* Sets *stored to the samples that the daemon has acknowledged, also if it fails later on. */
static int upload_tables(struct client *client, const struct table_args *args,
                         const struct name_map *computed, int64_t *stored, struct error *err)
{
    json_t *status = remote_status(client, err);
    if (!status)
        return -1;
    /* A small store takes only so much at once, and makes less room for a smaller write. */
    const long long largest = field_integer(json_object_get(status, "store"), "largest_write");
    json_decref(status);

    struct upload upload = {.client = client, .computed = computed, .channels = json_array()};
    upload.most_samples = largest > 0 ? (size_t)largest / LIMIT_BATCHES_IN_A_WRITE : SIZE_MAX;
    int result = 0;
    for (size_t i = 0; result == 0 && i < args->table_count; i++)
        result = upload_table(&upload, args->tables[i], i == args->table_count - 1, err);
    free(upload.line.text);
    free(upload.places);
    json_decref(upload.channels);
    *stored = upload.stored;
    return result;
}

struct import {
    struct table_args tables;
    bool dry_run;
    struct client *client;    /* NULL in a dry run that found no daemon. */
    struct error lookup;      /* The first failure of is_category(), which cannot report one. */
    struct name_map computed; /* The columns that are channels with a formula. */
    int64_t stored;
};

static bool is_category(void *context, const char *channel)
{
    struct import *import = context;
    if (!import->client)
        return false;
    struct error err;
    json_t *about = remote_channel(import->client, channel, &err);
    /* A header that is no fit name is for the table's reader to report, with its line. */
    if (!about && err.code == ERROR_SYSTEM && import->lookup.code == ERROR_NONE)
        import->lookup = err;
    const bool has_categories = json_object_get(about, "categories") != NULL;
    json_decref(about);
    return has_categories;
}

/* For a column that runs beyond `latest`, which is as far as any channel may. */
static int check_column(struct client *client, const struct table_summary *table, size_t column,
                        int64_t latest, struct error *err)
{
    const int64_t last = table->spans[column].last;
    const char *channel = table->columns[column];
    json_t *about = remote_channel(client, channel, err);
    if (!about)
        return -1;
    int64_t ahead = 0;
    const char *given = field_text(about, "ahead");
    const int result = *given ? duration_parse(given, &ahead, err) : 0;
    json_decref(about);
    if (result || last <= time_add(latest, ahead))
        return result;
    char until[TIME_TEXT_SIZE], allowed[UNITS_TEXT_SIZE];
    time_format(last, until);
    if (ahead > 0)
        return error_set(
            err, ERROR_BAD_REQUEST,
            "%s runs until %s, further ahead of the clock than [channel %s] ahead = %s "
            "allows, so nothing was stored",
            table->name, until, channel, duration_format(ahead, allowed));
    return error_set(err, ERROR_BAD_REQUEST,
                     "%s runs until %s, more than %d minutes ahead of the clock, so nothing was "
                     "stored; check --zone, --date-order and --start, or for a forecast set "
                     "[channel %s] ahead",
                     table->name, until, LIMIT_AHEAD_MINUTES, channel);
}

static int check_table(struct client *client, struct table *table, int64_t latest,
                       struct error *err)
{
    const struct table_summary *summary = table_summary(table);
    for (size_t i = 0; i < summary->column_count; i++)
        if (summary->spans[i].last > latest && check_column(client, summary, i, latest, err))
            return -1;
    return 0;
}

/* The daemon would refuse such samples, but only after it had stored those before them. */
static int check_not_ahead(const struct import *import, struct error *err)
{
    json_t *status = remote_status(import->client, err);
    if (!status)
        return -1;
    const json_t *clock = json_object_get(status, "clock");
    const bool trusted = field_is_true(clock, "trusted");
    int64_t now;
    int result = time_parse(field_text(clock, "time"), &now, err);
    json_decref(status);

    for (size_t i = 0; result == 0 && trusted && i < import->tables.table_count; i++)
        result = check_table(import->client, import->tables.tables[i],
                             now + LIMIT_AHEAD_MINUTES * MINUTE, err);
    return result;
}

/* The daemon would refuse the whole file for such a column, which an export may well have. */
static int find_computed(struct import *import, const struct table_summary *table,
                         struct error *err)
{
    for (size_t i = 0; i < table->column_count; i++) {
        const char *name = table->columns[i];
        json_t *about = remote_channel(import->client, name, err);
        if (!about)
            return -1;
        const bool is_new =
            json_object_get(about, "formula") && !name_map_get(&import->computed, name);
        json_decref(about);
        if (is_new && name_map_put(&import->computed, name, import, err))
            return -1;
        if (is_new)
            table_args_report_computed(&import->tables, name);
    }
    return 0;
}

/* The samples that were sent, but that took the place of others. */
static int64_t count_repeats(const struct import *import)
{
    uint64_t count = 0;
    for (size_t i = 0; i < import->tables.table_count; i++) {
        const struct table_summary *table = table_summary(import->tables.tables[i]);
        for (size_t k = 0; k < table->column_count; k++)
            if (!name_map_get(&import->computed, table->columns[k]))
                count += import->tables.repeats[i].samples[k];
    }
    return (int64_t)count;
}

static int import_files(struct import *import, char *const *paths, size_t count, struct error *err)
{
    import->tables.options.is_category = is_category;
    import->tables.options.context = import;
    if (import->client && remote_waveforms(import->client, &import->tables.options.waveforms, err))
        return -1;
    const int result = table_args_open(&import->tables, paths, count, err);
    if (import->lookup.code != ERROR_NONE)
        *err = import->lookup;
    if (result || import->lookup.code != ERROR_NONE)
        return -1;
    table_args_report(&import->tables);
    if (import->client && check_not_ahead(import, err))
        return -1;
    for (size_t i = 0; import->client && i < import->tables.table_count; i++)
        if (find_computed(import, table_summary(import->tables.tables[i]), err))
            return -1;
    if (import->dry_run)
        return 0;
    if (upload_tables(import->client, &import->tables, &import->computed, &import->stored, err))
        return error_prefix(err,
                            "stopped after %" PRId64 " samples (importing them again is harmless)",
                            import->stored);
    import->stored -= count_repeats(import);
    return 0;
}

static void show_import(json_t *result)
{
    if (field_is_true(result, "dry_run"))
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
    name_map_clear(&import.computed, NULL);
    free(import.tables.options.waveforms.items);
    table_args_free(&import.tables);
    return status;
}

const struct command import_command = {
    .name = "import",
    .arguments = "[--dry-run] [OPTION...] FILE...",
    .summary = "Store the samples of tables, such as CSV files, or the features of WAV files",
    .help = "  --dry-run                  say how the files would be read, and store "
            "nothing\n" TABLE_ARGS_HELP "\n"
            "Every file is checked first, so a broken one stores nothing. Models that use the new\n"
            "samples train when the import ends. - is standard input.\n"
            "\n"
            "  tanhctl import --zone Europe/Madrid january.csv february.csv\n"
            "  tanhctl import --every 1h no_times.csv\n",
    .run = run_import,
};
