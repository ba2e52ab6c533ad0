#include "ctl/upload.h"

#include <string.h>

#include "base/times.h"
#include "ctl/remote.h"
#include "protocol/limits.h"
#include "protocol/message.h"

/* By a rough count of bytes. Escapes make text at most six times as long, which still fits. */
#define REQUEST_BYTES (LIMIT_REQUEST_BYTES / 8)
#define NUMBER_BYTES 28
#define ROW_BYTES 60
/* Enough that reading the file, parsing and the disk all work at once. */
#define REQUESTS_AHEAD 4

struct upload {
    struct client *client;
    const struct table_summary *table;
    int64_t stored;
    size_t unanswered;

    json_t *rows;   /* Of the request being filled. */
    json_t *values; /* Of its last row, or NULL. */
    int64_t time;   /* Of that row. */
    size_t bytes;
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

/* An "import_end" of false tells the daemon that more is coming, so it does not train on half. */
static int send_rows(struct upload *upload, bool last, struct error *err)
{
    json_t *request =
        json_pack("{s:s, s:O, s:b}", "op", "write", "samples", upload->rows, "import_end", last);
    if (client_send(upload->client, request, err))
        return -1;
    json_array_clear(upload->rows);
    upload->values = NULL;
    upload->bytes = 0;
    upload->unanswered++;
    return await_replies(upload, last ? 0 : REQUESTS_AHEAD, err);
}

static int start_row(struct upload *upload, int64_t time, struct error *err)
{
    char text[TIME_TEXT_SIZE];
    json_t *row = json_pack("{s:s, s:{}}", "time", time_format(time, text), "values");
    if (json_array_append_new(upload->rows, row) != 0)
        return error_no_memory(err);
    upload->values = json_object_get(row, "values");
    upload->time = time;
    upload->bytes += ROW_BYTES;
    return 0;
}

static int add_sample(void *context, size_t column, const struct sample *sample, struct error *err)
{
    struct upload *upload = context;
    const char *channel = upload->table->columns[column];
    const bool fits_row =
        upload->values && sample->time == upload->time && !json_object_get(upload->values, channel);
    if (!fits_row && start_row(upload, sample->time, err))
        return -1;
    if (json_object_set_new_nocheck(upload->values, channel, message_value(sample)) != 0)
        return error_no_memory(err);
    upload->bytes +=
        strlen(channel) + (sample->kind == SAMPLE_WORD ? strlen(sample->word) : 0) + NUMBER_BYTES;
    return upload->bytes < REQUEST_BYTES ? 0 : send_rows(upload, false, err);
}

int upload_tables(struct client *client, struct table *const *tables, size_t count, int64_t *stored,
                  struct error *err)
{
    struct upload upload = {.client = client, .rows = json_array()};
    int result = 0;
    for (size_t i = 0; result == 0 && i < count; i++) {
        upload.table = table_summary(tables[i]);
        result = table_read(tables[i], add_sample, &upload, err);
    }
    if (result == 0)
        result = send_rows(&upload, true, err);
    json_decref(upload.rows);
    *stored += upload.stored;
    return result;
}
