/* The `read` operation: one channel's samples as they came, a page at a time, off the loop. */

#include "ops/operations.h"
#include "protocol/limits.h"
#include "protocol/message.h"

struct page {
    json_t *times, *values;
    size_t limit;
    int64_t next;
    bool has_next;
};

static bool add_sample(void *context, const struct sample *sample)
{
    struct page *page = context;
    page->next = sample->time;
    page->has_next = json_array_size(page->times) == page->limit;
    return !page->has_next && json_array_append_new(page->times, message_time(sample->time)) == 0 &&
           json_array_append_new(page->values, message_value(sample)) == 0;
}

static int fetch(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    const struct channel *channel = request->data;
    const json_t *limit = json_object_get(request->fields, "limit");
    int64_t from = INT64_MIN, to = INT64_MAX;
    if (schema_read_span(request->fields, &from, &to, err))
        return -1;
    struct store_reader *reader = store_reader_open(services->samples->folder, err);
    struct page page = {json_array(), json_array(),
                        .limit = limit ? (size_t)json_integer_value(limit) : LIMIT_READ_SAMPLES};
    const int result =
        reader ? store_read_forward(reader, channel->name, from, to, add_sample, &page, err) : -1;
    if (result == 0)
        json_writer_fields(&request->reply,
                           json_pack("{s:s, s:O, s:O, s:o}", "channel", channel->name, "times",
                                     page.times, "values", page.values, "next",
                                     page.has_next ? message_time(page.next) : json_null()));
    json_decref(page.times);
    json_decref(page.values);
    store_reader_close(reader);
    return result;
}

static void release_channel(void *channel)
{
    channel_release(channel);
}

static int start(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    const json_t *limit = json_object_get(request->fields, "limit");
    if (limit && (json_integer_value(limit) < 1 || json_integer_value(limit) > LIMIT_READ_SAMPLES))
        return error_set(err, ERROR_BAD_REQUEST, "\"limit\" must be from 1 to %d",
                         LIMIT_READ_SAMPLES);
    request->data =
        samples_expect_channel(services->samples, request_text(request, "channel"), err);
    if (!request->data)
        return -1;
    channel_hold(request->data);
    request->release = release_channel;
    request_offload(request, fetch);
    return 0;
}

const struct operation read_operation = {
    .name = "read",
    .fields = (const struct field[]){{"channel", FIELD_TEXT, true},
                                     {"from", FIELD_TIME, false},
                                     {"to", FIELD_TIME, false},
                                     {"limit", FIELD_INTEGER, false},
                                     {0}},
    .start = start,
};
