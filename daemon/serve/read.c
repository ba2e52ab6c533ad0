/* The `read` operation: one channel's samples as they came, a page at a time, off the loop. */
#include "base/times.h"
#include "protocol/limits.h"
#include "protocol/message.h"
#include "serve/call.h"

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

static json_t *fetch(struct call *call, struct error *err)
{
    const struct channel *channel = call->data;
    const json_t *limit = json_object_get(call->request, "limit");
    int64_t from = INT64_MIN, to = INT64_MAX;
    if (fields_read_span(call->request, &from, &to, err))
        return NULL;
    struct store_reader *reader = store_reader_open(call->daemon->state, err);
    struct page page = {json_array(), json_array(),
                        .limit = limit ? (size_t)json_integer_value(limit) : LIMIT_READ_SAMPLES};
    json_t *reply = NULL;
    if (reader && store_read_forward(reader, channel->name, from, to, add_sample, &page, err) == 0)
        reply = json_pack("{s:s, s:O, s:O, s:o}", "channel", channel->name, "times", page.times,
                          "values", page.values, "next",
                          page.has_next ? message_time(page.next) : json_null());
    json_decref(page.times);
    json_decref(page.values);
    store_reader_close(reader);
    return reply;
}

static int start(struct call *call, struct error *err)
{
    const json_t *limit = json_object_get(call->request, "limit");
    if (limit && (json_integer_value(limit) < 1 || json_integer_value(limit) > LIMIT_READ_SAMPLES))
        return error_set(err, ERROR_BAD_REQUEST, "\"limit\" must be from 1 to %d",
                         LIMIT_READ_SAMPLES);
    call->data = catalog_expect(&call->daemon->catalog, call_text(call, "channel"), err);
    if (!call->data)
        return -1;
    call_offload(call, fetch);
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
