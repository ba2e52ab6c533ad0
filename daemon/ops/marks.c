/* The operations `mark`, `unmark` and `marks`. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "loop/log.h"
#include "ops/operations.h"
#include "protocol/message.h"
#include "store/mark_table.h"

#define MOST_NOTE_BYTES 1000
#define PART_OF_THE_STORE 32 /* That marks may take. They are never pruned. */

static json_t *describe(const struct mark *mark)
{
    return json_pack("{sI ss so so so so so}", "mark", (json_int_t)mark->number, "kind",
                     mark_kind_names[mark->kind], "from", message_time(mark->from), "to",
                     mark->to == MARK_OPEN ? json_null() : message_time(mark->to), "model",
                     mark->model ? message_text(mark->model) : json_null(), "channel",
                     mark->channel ? message_text(mark->channel) : json_null(), "note",
                     mark->note ? message_text(mark->note) : json_null());
}

/* One change of the marks, as a job of the writer. */
struct marking {
    struct store_job job;
    struct request *request;
    enum {
        MARKING_ADDS,
        MARKING_ENDS,
        MARKING_REMOVES
    } action;
    int64_t number, to, most_bytes;
    struct mark_list marks; /* The one that it is about. */
    int64_t changed_from;
    struct mark_list open; /* All that are, afterwards. */
    struct error refusal;
};

static void free_marking(void *data)
{
    struct marking *marking = data;
    mark_list_free(&marking->marks);
    mark_list_free(&marking->open);
    free(marking);
}

static int add(struct marking *marking, struct store *store, struct error *err)
{
    int64_t count, bytes;
    if (store_count_marks(store_reader(store), &count, &bytes, err))
        return -1;
    marking->changed_from = marking->marks.items->from;
    if (count < STORE_MOST_MARKS && bytes < marking->most_bytes)
        return store_save_mark(store, marking->marks.items, err);
    error_set(&marking->refusal, ERROR_TOO_LARGE,
              "the store has no room for more than its %" PRId64 " marks; unmark old ones", count);
    return 0;
}

static int alter(struct marking *marking, struct store *store, struct error *err)
{
    const int found = store_read_mark(store_reader(store), marking->number, &marking->marks, err);
    if (found == 0)
        error_set(&marking->refusal, ERROR_BAD_REQUEST, "there is no mark %" PRId64,
                  marking->number);
    if (found <= 0)
        return found;
    struct mark *mark = marking->marks.items;
    marking->changed_from = mark->from;
    if (marking->action == MARKING_REMOVES)
        return store_remove_mark(store, mark->number, err);
    char from[TIME_TEXT_SIZE];
    if (marking->to < mark->from) {
        error_set(&marking->refusal, ERROR_BAD_REQUEST,
                  "mark %" PRId64 " cannot end before it begins, at %s", mark->number,
                  time_format(mark->from, from));
        return 0;
    }
    marking->changed_from = marking->to < mark->to ? marking->to : mark->to;
    mark->to = marking->to;
    return store_save_mark(store, mark, err);
}

/* A refusal is no failure of the job, which would undo the writes that share its transaction. */
static int run(struct store_job *job, struct store *store, struct error *err)
{
    struct marking *marking = (struct marking *)job;
    if (marking->action == MARKING_ADDS ? add(marking, store, err) : alter(marking, store, err))
        return -1;
    return store_read_marks(store_reader(store), MARK_OPEN, MARK_OPEN, &marking->open, err);
}

static void end(struct store_job *job, const struct error *failure)
{
    static const char *const verbs[] = {"made", "ended", "removed"};
    struct marking *marking = (struct marking *)job;
    const struct services *services = marking->request->context;
    if (failure || marking->refusal.code != ERROR_NONE) {
        request_fail(marking->request, failure ? failure : &marking->refusal);
        return;
    }
    const struct mark *mark = marking->marks.items;
    char from[TIME_TEXT_SIZE], to[TIME_TEXT_SIZE];
    log_info("%s mark %" PRId64 ": %s from %s to %s", verbs[marking->action], mark->number,
             mark_kind_names[mark->kind], time_format(mark->from, from),
             mark->to == MARK_OPEN ? "an open end" : time_format(mark->to, to));
    samples_note_mark(services->samples, mark, marking->changed_from, &marking->open);
    if (mark->kind == MARK_NORMAL)
        rounds_note_normal_mark(services->rounds, mark);
    request_reply(marking->request, describe(mark));
}

static int submit(struct request *request, struct marking *marking)
{
    const struct services *services = request->context;
    marking->job = (struct store_job){
        .run = run, .done = end, .need.frees = marking->action == MARKING_REMOVES};
    marking->request = request;
    marking->number = json_integer_value(json_object_get(request->fields, "mark"));
    marking->most_bytes = services->samples->settings->max_size / PART_OF_THE_STORE;
    writer_submit(services->samples->writer, &marking->job);
    return 0;
}

/* A misspelt name would mark nothing, and say nothing. A channel need not have samples yet. */
static int check_channel(const struct services *services, const char *name, struct error *err)
{
    if (settings_formula(services->registry->settings, name))
        return 0;
    for (size_t i = 0; i < services->registry->count; i++)
        if (model_needs(services->registry->models[i], name))
            return 0;
    return catalog_expect(&services->samples->catalog, name, err) ? 0 : -1;
}

static int read_new_mark(const struct request *request, struct mark_list *marks, struct error *err)
{
    struct mark mark = {.to = MARK_OPEN,
                        .channel = request_text(request, "channel"),
                        .note = request_text(request, "note")};
    if (!json_object_get(request->fields, "from") || !request_text(request, "kind"))
        return error_set(err, ERROR_BAD_REQUEST, "a new mark needs \"from\" and \"kind\"");
    if (schema_read_span(request->fields, &mark.from, &mark.to, err) ||
        mark_kind_parse(request_text(request, "kind"), &mark.kind, err))
        return -1;
    if (mark.note && strlen(mark.note) > MOST_NOTE_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "a note may have at most %d bytes", MOST_NOTE_BYTES);
    if (mark.channel && check_channel(request->context, mark.channel, err))
        return -1;
    if (request_text(request, "model")) {
        const struct model *model = request_model(request, err);
        if (!model)
            return -1;
        mark.model = model->settings->name;
    }
    return mark_list_add(marks, &mark, err);
}

static int start_mark(struct request *request, struct error *err)
{
    struct marking *marking = request_allocate(request, sizeof *marking, free_marking, err);
    if (!marking)
        return -1;
    if (!json_object_get(request->fields, "mark"))
        return read_new_mark(request, &marking->marks, err) ? -1 : submit(request, marking);
    if (!json_object_get(request->fields, "to") || json_object_size(request->fields) != 2)
        return error_set(err, ERROR_BAD_REQUEST,
                         "to end a mark, give \"mark\" and \"to\" and nothing else");
    marking->action = MARKING_ENDS;
    return schema_read_time(request->fields, "to", &marking->to, err) ? -1
                                                                      : submit(request, marking);
}

const struct operation mark_operation = {
    .name = "mark",
    .fields =
        (const struct field[]){
            {"from", FIELD_TIME, false},
            {"to", FIELD_TIME, false},
            {"kind", FIELD_TEXT, false},
            {"model", FIELD_TEXT, false},
            {"channel", FIELD_TEXT, false},
            {"note", FIELD_TEXT, false},
            {"mark", FIELD_INTEGER, false},
            {0},
        },
    .privileged = true,
    .start = start_mark,
};

static int start_unmark(struct request *request, struct error *err)
{
    struct marking *marking = request_allocate(request, sizeof *marking, free_marking, err);
    if (!marking)
        return -1;
    marking->action = MARKING_REMOVES;
    return submit(request, marking);
}

const struct operation unmark_operation = {
    .name = "unmark",
    .fields = (const struct field[]){{"mark", FIELD_INTEGER, true}, {0}},
    .privileged = true,
    .start = start_unmark,
};

static int list(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    int64_t from = INT64_MIN, to = INT64_MAX;
    if (schema_read_span(request->fields, &from, &to, err))
        return -1;
    struct mark_list marks = {0};
    struct store_reader *reader = store_reader_open(services->samples->folder, err);
    const int result = reader ? store_read_marks(reader, from, to, &marks, err) : -1;
    store_reader_close(reader);
    json_writer_open(&request->reply, "marks", '[');
    for (size_t i = 0; i < marks.count; i++)
        json_writer_value(&request->reply, NULL, describe(&marks.items[i]));
    json_writer_close(&request->reply, "]");
    mark_list_free(&marks);
    return result;
}

static int start_marks(struct request *request, struct error *err)
{
    (void)err;
    request_offload(request, list);
    return 0;
}

const struct operation marks_operation = {
    .name = "marks",
    .fields = (const struct field[]){{"from", FIELD_TIME, false}, {"to", FIELD_TIME, false}, {0}},
    .privileged = true,
    .start = start_marks,
};
