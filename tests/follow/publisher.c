#include "publisher.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include <tanhd/model.h>

#include "base/base64.h"
#include "expect.h"
#include "protocol/message.h"

#define CHANNEL(name)                                                                              \
    "{\"name\":\"" name "\",\"from\":[],\"missing\":[],\"min\":null,\"max\":null,\"scale\":1,"     \
    "\"offset\":0,\"hold\":\"3h\",\"stamp\":\"end\",\"categories\":[]}"
#define INPUTS CHANNEL("%s") "," CHANNEL("%s")
#define TARGETS CHANNEL("y") "," CHANNEL("z")
#define ROWS                                                                                       \
    "{\"format\":1,\"step\":\"1h\",\"horizon\":\"0s\",\"lags\":[0],\"target_lags\":[],"            \
    "\"summary\":[\"mean\"],\"calendar\":[],\"zone\":\"UTC\","                                     \
    "\"inputs\":[" INPUTS "],\"targets\":[" TARGETS "]}"

#define SCORES "{\"error\":1,\"width\":1,\"usual\":0,\"usual_error\":1,\"resolution\":0}"
#define CARD                                                                                       \
    "{\"through\":\"2001-01-01T00:00:00Z\",\"rows\":1,\"rounds\":1,\"coverage\":0.9,"              \
    "\"error_rows\":1,\"kind_rows\":1,\"kinds\":{},\"targets\":[" SCORES "," SCORES "]}"

void publisher_open(struct publisher *publisher)
{
    *publisher = (struct publisher){"/tmp/tanhd-XXXXXX", {AF_UNIX, ""}, -1, stream_open(-1)};
    assert_non_null(mkdtemp(publisher->folder));
    snprintf(publisher->address.sun_path, sizeof publisher->address.sun_path, "%s/tanhd.sock",
             publisher->folder);
}

void publisher_close(struct publisher *publisher)
{
    stream_close(&publisher->stream);
    close(publisher->listener);
    unlink(publisher->address.sun_path);
    rmdir(publisher->folder);
}

void publisher_listen(struct publisher *publisher, int backlog)
{
    publisher->listener = socket(AF_UNIX, SOCK_STREAM, 0);
    const struct sockaddr *address = (const struct sockaddr *)&publisher->address;
    assert_int_equal(bind(publisher->listener, address, sizeof publisher->address), 0);
    assert_int_equal(listen(publisher->listener, backlog), 0);
}

void publisher_accept(struct publisher *publisher, const char *reply)
{
    struct error err;
    stream_close(&publisher->stream);
    publisher->stream = stream_open(accept(publisher->listener, NULL, NULL));
    json_t *request = stream_receive(&publisher->stream, &err);
    json_t *wanted = json_pack("{ss ss s[s]}", "op", "subscribe", "model", "m", "events", "model");
    assert_true(json_equal(request, wanted));
    json_decref(request);
    json_decref(wanted);
    publisher_send(publisher, reply);
}

void publisher_send(struct publisher *publisher, const char *line)
{
    struct error err;
    expect_success(stream_send_bytes(&publisher->stream, line, strlen(line), &err), &err);
}

void publisher_send_version(struct publisher *publisher, int number, const char *first,
                            const char *second)
{
    char rows[2048];
    snprintf(rows, sizeof rows, ROWS, first, second);
    const struct tanhd_note notes[] = {{"rows", rows}, {"card", CARD}};
    const float n = (float)number, parameters[] = {n, 10 * n, -n, -10 * n, 0, 0};
    struct tanhd_error cause;
    struct tanhd_graph *graph = tanhd_graph_parse("dense(2)", 2, &cause);
    const struct tanhd_model_parts parts = {
        .graph = graph, .members = 1, .parameters = parameters, .notes = notes, .note_count = 2};
    struct tanhd_model *model = tanhd_model_create(&parts, &cause);
    size_t size;
    void *file = tanhd_model_save(model, &size, &cause);
    json_t *event = json_pack("{ss ss si so}", "event", "model", "model", "m", "version", number,
                              "data", base64_to_json(file, size));
    struct error err;
    expect_success(stream_send(&publisher->stream, event, &err), &err);
    json_decref(event);
    free(file);
    tanhd_model_free(model);
    tanhd_graph_free(graph);
}
