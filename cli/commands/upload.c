/* Requests take the form with "channels" and "rows". The rows are written as text, since building
 * them as JSON values first would take longer than all the rest of an import. */
#include "commands/upload.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "base/units.h"
#include "commands/remote.h"
#include "protocol/limits.h"

/* By a rough count of bytes. Escapes make text at most six times as long, which still fits. */
#define REQUEST_BYTES (LIMIT_REQUEST_BYTES / 16)
/* Enough that reading the file, parsing and the disk all work at once. */
#define REQUESTS_AHEAD 4

struct upload {
    struct client *client;
    const struct table_summary *table;
    int64_t stored;
    size_t unanswered;
    size_t most_samples; /* In a request. */

    /* The request being filled. It names only the columns that it has samples of. */
    FILE *out;
    char *line;
    size_t line_size, bytes, samples;
    json_t *channels;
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

static void put(struct upload *upload, const char *text)
{
    fputs(text, upload->out);
    upload->bytes += strlen(text);
}

static void start_request(struct upload *upload)
{
    rewind(upload->out);
    json_array_clear(upload->channels);
    memset(upload->places, 0, upload->table->column_count * sizeof *upload->places);
    upload->filled = upload->bytes = upload->samples = 0;
    put(upload, "{\"op\":\"write\",\"rows\":[");
}

/* An "import_end" of false tells the daemon that more is coming, so it does not train on half. */
static int send_request(struct upload *upload, bool last, struct error *err)
{
    put(upload, upload->filled ? "]],\"channels\":" : "],\"channels\":");
    json_dumpf(upload->channels, upload->out, JSON_COMPACT);
    put(upload, last ? ",\"import_end\":true}\n" : ",\"import_end\":false}\n");
    if (fflush(upload->out) != 0 || ferror(upload->out))
        return error_no_memory(err);
    if (client_send_line(upload->client, upload->line, upload->line_size, err))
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
        put(upload, upload->filled ? "],[\"" : "[\"");
        put(upload, time_format(time, text));
        put(upload, "\"");
        upload->time = time;
        upload->filled = 1;
    }
    for (; upload->filled < place; upload->filled++)
        put(upload, ",\"\"");
    put(upload, ",");
    upload->filled++;
}

static int put_value(struct upload *upload, const struct sample *sample)
{
    char number[UNITS_TEXT_SIZE];
    if (sample->kind != SAMPLE_WORD) {
        put(upload, sample->kind == SAMPLE_GAP ? "null" : number_format(sample->number, number));
        return 0;
    }
    json_t *word = json_string(sample->word);
    const int result = json_dumpf(word, upload->out, JSON_ENCODE_ANY);
    json_decref(word);
    upload->bytes += strlen(sample->word) + 2;
    return result;
}

static int add_sample(void *context, size_t column, const struct sample *sample, struct error *err)
{
    struct upload *upload = context;
    if (!upload->places[column]) {
        const char *channel = upload->table->columns[column];
        if (json_array_append_new(upload->channels, json_string(channel)) != 0)
            return error_no_memory(err);
        upload->places[column] = json_array_size(upload->channels);
        upload->bytes += strlen(channel) + 3;
    }
    move_to(upload, sample->time, upload->places[column]);
    if (put_value(upload, sample))
        return error_no_memory(err);
    upload->samples += 1 + (sample->kind == SAMPLE_WORD ? strlen(sample->word) / 16 : 0);
    const bool is_full = upload->bytes >= REQUEST_BYTES || upload->samples >= upload->most_samples;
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
    return table_read(table, add_sample, upload, err) ? -1 : send_request(upload, last, err);
}

/* A small store takes only so much at once, and makes less room for a smaller write. */
static int ask_for_limit(struct upload *upload, struct error *err)
{
    json_t *status = client_call(upload->client, json_pack("{s:s}", "op", "status"), err);
    if (!status)
        return -1;
    const long long largest = field_integer(json_object_get(status, "store"), "largest_write");
    upload->most_samples = largest > 0 ? (size_t)largest / LIMIT_BATCHES_IN_A_WRITE : SIZE_MAX;
    json_decref(status);
    return 0;
}

int upload_tables(struct client *client, struct table *const *tables, size_t count, int64_t *stored,
                  struct error *err)
{
    struct upload upload = {.client = client, .channels = json_array()};
    upload.out = open_memstream(&upload.line, &upload.line_size);
    int result = upload.out ? ask_for_limit(&upload, err) : error_no_memory(err);
    for (size_t i = 0; result == 0 && i < count; i++)
        result = upload_table(&upload, tables[i], i == count - 1, err);
    if (upload.out)
        fclose(upload.out);
    free(upload.line);
    free(upload.places);
    json_decref(upload.channels);
    *stored += upload.stored;
    return result;
}
