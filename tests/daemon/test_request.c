/* The request layer, with operations of its own and no socket. */
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "expect.h"
#include "protocol/limits.h"
#include "rpc/request.h"

static struct rig {
    uv_loop_t loop;
    struct dispatcher dispatcher;
    int stages, failures, offloads, releases;
} rig;

static void release(void *data)
{
    rig.releases++;
    free(data);
}

static int start_echo(struct request *request, struct error *err)
{
    (void)err;
    request_reply(request, json_pack("{s:s}", "text", request_text(request, "text")));
    return 0;
}

/* It fails after it has written half of its reply. */
static int work(struct request *request, struct error *err)
{
    json_writer_open(&request->reply, "half", '[');
    if (request_flag(request, "fails"))
        return error_set(err, ERROR_STORAGE, "no disk");
    json_writer_close(&request->reply, "]");
    return 0;
}

static int start_slow(struct request *request, struct error *err)
{
    if (!request_allocate(request, 1, release, err))
        return -1;
    request_offload(request, work);
    return 0;
}

static void count_failure(struct request *request, const struct error *failure)
{
    (void)request, (void)failure;
    rig.failures++;
}

static int prepare_nothing(struct request *request, struct error *err)
{
    (void)request, (void)err;
    return 0;
}

static const struct field text[] = {{"text", FIELD_TEXT, true}, {0}};
static const struct field fails[] = {{"fails", FIELD_FLAG, false}, {0}};
static const struct operation *const operations[] = {
    &(const struct operation){"echo", text, .start = start_echo, .on_failure = count_failure},
    &(const struct operation){"bulk", text, .prepare = prepare_nothing, .start = start_echo},
    &(const struct operation){"model", text, .privileged = true, .carries_model = true,
                              .start = start_echo},
    &(const struct operation){"slow", fails, .start = start_slow, .on_failure = count_failure},
    NULL,
};

static void on_stage(struct client *client)
{
    (void)client;
    rig.stages++;
}

static void after_offload(void *context)
{
    (void)context;
    rig.offloads++;
}

static int set_up(void **state)
{
    (void)state;
    rig = (struct rig){.dispatcher = {&rig.loop, operations, .after_offload = after_offload}};
    return uv_loop_init(&rig.loop);
}

static int tear_down(void **state)
{
    (void)state;
    return uv_loop_close(&rig.loop);
}

static struct request *parse(const char *line)
{
    struct request *request = request_create(&rig.dispatcher, NULL, on_stage);
    request_parse(request, line, strlen(line));
    return request;
}

static struct request *parse_large(const char *op, size_t size)
{
    char *line = malloc(size + 64);
    sprintf(line, "{\"op\":\"%s\",\"text\":\"large\"%*s}", op, (int)size, "");
    struct request *request = parse(line);
    free(line);
    return request;
}

/* Sees the request to its end, requires its reply to be a line of JSON with this in it, and frees
 * it. */
static void expect_reply(struct request *request, bool privileged, const char *part)
{
    uv_run(&rig.loop, UV_RUN_DEFAULT);
    if (request->stage == REQUEST_READY)
        request_start(request, privileged);
    uv_run(&rig.loop, UV_RUN_DEFAULT);
    assert_int_equal(request->stage, REQUEST_ENDED);
    char *line = strndup(request->reply.text, request->reply.size);
    json_t *json = json_loads(line, JSON_REJECT_DUPLICATES, NULL);
    assert_true(json_is_object(json));
    assert_ptr_equal(strchr(line, '\n'), line + request->reply.size - 1);
    expect_text_has(line, part);
    json_decref(json);
    free(line);
    request_free(request);
}

static void a_reply_has_its_id_whatever_happens(void **state)
{
    (void)state;
    expect_reply(parse("{\"op\":\"echo\",\"id\":7,\"text\":\"a\\n\"}"), false,
                 "{\"ok\":true,\"id\":7,\"text\":\"a\\n\"}");
    assert_int_equal(rig.stages, 2);
    expect_reply(parse("{\"op\":\"eco\",\"id\":{\"a\":[]}}"), false,
                 "{\"ok\":false,\"id\":{\"a\":[]},\"error\"");
    expect_reply(parse("{\"op\":\"slow\",\"id\":\"[\"}"), false,
                 "{\"ok\":true,\"id\":\"[\",\"half\":[]}");
}

static void a_bad_request_is_told_the_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"[1]", "bad_request"},
        {"{}", "needs an \\\"op\\\""},
        {"{\"op\":\"eco\"}", "did you mean \\\"echo\\\""},
        {"{\"op\":\"echo\"}", "\\\"text\\\" is missing"},
        {"{\"op\":\"echo\",\"text\":1}", "must be text"},
        {"{\"op\":\"echo\",\"test\":\"\"}", "did you mean \\\"text\\\""},
        {"{\"op\":\"model\",\"text\":\"\"}", "forbidden"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        expect_reply(parse(cases[i][0]), false, cases[i][1]);
    assert_int_equal(rig.failures, 3); /* Those that named `echo`. */
}

static void work_that_fails_leaves_none_of_its_reply(void **state)
{
    (void)state;
    expect_reply(parse("{\"op\":\"slow\",\"fails\":true}"), false,
                 "{\"ok\":false,\"error\":{\"code\":\"storage\",\"message\":\"no disk\"}}");
    assert_true(rig.failures == 1 && rig.offloads == 1 && rig.releases == 1);
}

static void large_requests_hold_their_values_one_at_a_time(void **state)
{
    (void)state;
    struct request *prepared = parse_large("bulk", 10000);
    struct request *first = parse_large("echo", 10000), *second = parse_large("echo", 10000);
    assert_int_equal(prepared->stage, REQUEST_PARSING);
    uv_run(&rig.loop, UV_RUN_DEFAULT);
    assert_true(prepared->stage == REQUEST_READY && first->stage == REQUEST_READY);
    assert_int_equal(second->stage, REQUEST_PARSING);
    expect_reply(parse("{\"op\":\"echo\",\"text\":\"small\"}"), false, "small");

    request_free(first); /* As when its client hangs up. */
    expect_reply(second, false, "large");
    expect_reply(prepared, false, "large");
}

static void only_a_model_may_pass_the_limit(void **state)
{
    (void)state;
    expect_reply(parse_large("echo", LIMIT_REQUEST_BYTES), true, "too_large");
    expect_reply(parse_large("model", LIMIT_REQUEST_BYTES), true, "\"ok\":true");
}

static void a_full_queue_turns_away_all_but_modest_requests(void **state)
{
    (void)state;
    enum {
        FITTING = 1 + LIMIT_WAITING_REQUESTS / (3 * MIB)
    };
    struct request *waiting[FITTING + 1];
    for (size_t i = 0; i < FITTING; i++)
        waiting[i] = parse_large("echo", 3 * MIB);
    struct request *refused = parse_large("echo", 3 * MIB);
    waiting[FITTING] = parse_large("echo", 10000);
    expect_reply(refused, false, "busy");
    for (size_t i = 0; i <= FITTING; i++)
        expect_reply(waiting[i], false, "\"ok\":true");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_reply_has_its_id_whatever_happens),
        TEST(a_bad_request_is_told_the_cause),
        TEST(work_that_fails_leaves_none_of_its_reply),
        TEST(large_requests_hold_their_values_one_at_a_time),
        TEST(only_a_model_may_pass_the_limit),
        TEST(a_full_queue_turns_away_all_but_modest_requests),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
