#include "publish/http_renderer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "loop/clock.h"
#include "loop/mailbox.h"
#include "publish/metrics.h"
#include "publish/page.h"

#define HEALTH_PATH "/healthz"
#define INFLUXDB_HEALTH_PATH "/health"
#define INFLUXDB_HEALTH                                                                            \
    "{\"name\":\"influxdb\",\"status\":\"pass\",\"checks\":[],"                                    \
    "\"version\":\"" HTTP_INFLUXDB_VERSION "\"}\n"
#define NICENESS 10

static const struct route {
    const char *path, *content_type;
    void (*write)(FILE *out, const struct status *status);
} routes[RENDERED_ROUTES] = {
    [ROUTE_PAGE] = {"/", "text/html; charset=utf-8", page_write},
    [ROUTE_METRICS] = {"/metrics", "text/plain; version=0.0.4; charset=utf-8", metrics_write},
};

struct answer {
    struct mailbox_message header;
    size_t size; /* 0 if memory was short. */
    char text[];
};

struct render_task {
    const struct route *route;
    struct status *status;
    struct answer *empty; /* It is made beforehand, so that an answer always comes. */
};

/* The stream starts with a copy of the empty answer, so its block becomes the message. */
static void render(struct mailbox *mailbox, void *argument)
{
    const struct render_task *task = argument;
    const id_t thread = (id_t)syscall(SYS_gettid);
    setpriority(PRIO_PROCESS, thread, getpriority(PRIO_PROCESS, thread) + NICENESS);

    status_finish(task->status);
    struct answer *answer = task->empty;
    char *block = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&block, &size);
    bool is_whole = out && fwrite(answer, sizeof *answer, 1, out) == 1;
    if (is_whole) {
        task->route->write(out, task->status);
        is_whole = !ferror(out);
    }
    if (out && fclose(out) == 0 && is_whole) {
        free(answer);
        answer = (struct answer *)block;
        answer->size = size - sizeof *answer;
    } else {
        free(block);
    }
    status_free(task->status);
    mailbox_post(mailbox, &answer->header);
}

static struct http_request *take_first(struct render_queue *queue)
{
    struct http_request *first = queue->requests[0];
    queue->count--;
    for (size_t i = 0; i < queue->count; i++)
        queue->requests[i] = queue->requests[i + 1];
    return first;
}

static int read_query(struct status_job *job, const struct http_request *request, struct error *err)
{
    if (!job->is_for_page)
        return 0;
    const char *page = http_query(request, "page");
    job->model = http_query(request, "model");
    job->page = page ? strtoul(page, NULL, 10) - 1 : 0;
    return page_range_parse(&job->range, http_query(request, "range"), http_query(request, "to"),
                            clock_wall_ms(), err);
}

/* Asks for the status of the first request, if there is one, and fails those that cannot have it.
 */
static void start_first(struct render_queue *queue)
{
    while (queue->count > 0) {
        struct error err;
        if (read_query(&queue->job, queue->requests[0], &err) == 0 &&
            snapshot_builder_add(queue->builder, &queue->job, &err) == 0)
            return;
        http_respond_error(take_first(queue), &err);
    }
}

static void on_answer(void *context)
{
    struct render_queue *queue = context;
    struct answer *answer = (struct answer *)mailbox_take(queue->mailbox);
    if (!answer)
        return;
    if (answer->size > 0) {
        http_respond(take_first(queue), routes[queue->route].content_type, answer->text,
                     answer->size);
    } else {
        struct error err;
        error_no_memory(&err);
        http_respond_error(take_first(queue), &err);
    }
    free(answer);
    start_first(queue);
}

/* Takes over the status, also on failure. */
static int start_thread(struct render_queue *queue, struct status *status, struct error *err)
{
    struct answer *empty = calloc(1, sizeof *empty);
    struct render_task *task = empty ? malloc(sizeof *task) : NULL;
    if (!task) {
        error_no_memory(err);
        goto fail;
    }
    *task = (struct render_task){&routes[queue->route], status, empty};
    if (mailbox_spawn(queue->mailbox, render, task, err))
        goto fail;
    return 0;

fail:
    status_free(status);
    free(empty);
    return -1;
}

static void on_status(struct status_job *job, struct status *status, const struct error *failure)
{
    struct render_queue *queue = job->context;
    struct error err;
    if (!failure && start_thread(queue, status, &err) == 0)
        return;
    http_respond_error(take_first(queue), failure ? failure : &err);
    start_first(queue);
}

static int enqueue(struct render_queue *queue, struct http_request *request, struct error *err)
{
    if (http_admit(request, err))
        return -1;
    const char *model = queue->job.is_for_page ? http_query(request, "model") : NULL;
    if (model && !registry_find(queue->builder->registry, model, err))
        return -1;
    if (queue->count == RENDERER_MOST_WAITING)
        return error_set(err, ERROR_BUSY, "%d such requests are waiting already",
                         RENDERER_MOST_WAITING);
    queue->requests[queue->count++] = request;
    if (queue->count == 1)
        start_first(queue);
    return 0;
}

/* RENDERED_ROUTES if there is none. */
static enum rendered_route find_route(const char *path)
{
    enum rendered_route route = 0;
    while (route < RENDERED_ROUTES && strcmp(routes[route].path, path) != 0)
        route++;
    return route;
}

static bool has_route(const char *path)
{
    return find_route(path) < RENDERED_ROUTES || strcmp(path, HEALTH_PATH) == 0 ||
           strcmp(path, INFLUXDB_HEALTH_PATH) == 0;
}

/* Anybody may ask for the health, so its response names nothing. */
static void get(void *context, struct http_request *request, const char *path)
{
    struct http_renderer *renderer = context;
    const enum rendered_route route = find_route(path);
    struct error err;
    if (route < RENDERED_ROUTES) {
        if (enqueue(&renderer->queues[route], request, &err))
            http_respond_error(request, &err);
    } else if (renderer->builder->samples->failure.code != ERROR_NONE) {
        error_set(&err, ERROR_STORAGE, "samples are being refused");
        http_respond_error(request, &err);
    } else if (strcmp(path, INFLUXDB_HEALTH_PATH) == 0) {
        http_respond(request, "application/json", INFLUXDB_HEALTH, strlen(INFLUXDB_HEALTH));
    } else {
        http_respond(request, HTTP_PLAIN_TEXT, "ok\n", strlen("ok\n"));
    }
}

int http_renderer_start(struct http_renderer *renderer, struct snapshot_builder *builder,
                        struct http_handler *handler, struct error *err)
{
    renderer->builder = builder;
    *handler = (struct http_handler){has_route, get, renderer};
    for (enum rendered_route route = 0; route < RENDERED_ROUTES; route++) {
        struct render_queue *queue = &renderer->queues[route];
        *queue = (struct render_queue){
            .builder = builder,
            .route = route,
            .job = {.is_for_page = route == ROUTE_PAGE, .done = on_status, .context = queue},
            .mailbox = mailbox_open(builder->samples->loop, on_answer, queue, err),
        };
        if (!queue->mailbox)
            return -1;
    }
    return 0;
}

void http_renderer_stop(struct http_renderer *renderer)
{
    struct error why;
    error_stopping(&why);
    for (enum rendered_route route = 0; route < RENDERED_ROUTES; route++) {
        struct render_queue *queue = &renderer->queues[route];
        while (queue->count > 0)
            http_respond_error(take_first(queue), &why);
        mailbox_close(queue->mailbox);
    }
}
