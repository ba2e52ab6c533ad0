#include "serve/viewer.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "loop/mailbox.h"
#include "publish/metrics.h"
#include "publish/page.h"
#include "publish/problems.h"
#include "serve/model.h"
#include "serve/survey.h"

#define MOST_WAITING 8 /* So that pages cannot take up the connections that writers need. */
#define NICENESS 10

/* Each kind of view has a lane, so that metrics never wait for a page. */
struct lane {
    struct viewer *viewer;
    STAILQ_HEAD(, http_view) views; /* The first is being worked on. */
    size_t count;
    uv_idle_t surveying;
    struct survey survey;
    struct mailbox *mailbox;
};

struct viewer {
    struct daemon *daemon;
    struct lane lanes[HTTP_VIEW_KINDS];
    size_t open_lanes;
};

struct errand {
    enum http_view_kind kind;
    struct snapshot snapshot;
    struct answer *answer; /* With no text. It is made beforehand, so that one always comes. */
};

struct answer {
    struct mailbox_message header;
    size_t size;
    char text[];
};

static void write_answer(struct mailbox *mailbox, void *argument)
{
    struct errand *errand = argument;
    const id_t thread = (id_t)syscall(SYS_gettid);
    setpriority(PRIO_PROCESS, thread, getpriority(PRIO_PROCESS, thread) + NICENESS);
    problems_add(errand->snapshot.status);

    char *block = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&block, &size);
    bool is_whole = out && fwrite(errand->answer, sizeof *errand->answer, 1, out) == 1;
    if (is_whole) {
        (errand->kind == HTTP_VIEW_PAGE ? status_page_write : metrics_write)(out,
                                                                             &errand->snapshot);
        is_whole = !ferror(out);
    }
    if (out && fclose(out) == 0 && is_whole) {
        free(errand->answer);
        errand->answer = (struct answer *)block;
        errand->answer->size = size - sizeof *errand->answer;
    } else {
        free(block);
    }
    snapshot_free(&errand->snapshot);
    mailbox_post(mailbox, &errand->answer->header);
}

static void on_idle(uv_idle_t *idle);

/* Ends the first view with a text, or else with the failure. */
static void end_view(struct lane *lane, const struct answer *answer, const struct error *failure)
{
    struct http_view *view = STAILQ_FIRST(&lane->views);
    STAILQ_REMOVE_HEAD(&lane->views, link);
    if (--lane->count > 0)
        uv_idle_start(&lane->surveying, on_idle);
    view->done(view, answer ? answer->text : NULL, answer ? answer->size : 0, failure);
}

static void on_mail(void *context)
{
    struct lane *lane = context;
    struct answer *answer = (struct answer *)mailbox_take(lane->mailbox);
    struct error err;
    error_no_memory(&err);
    if (answer)
        end_view(lane, answer->size > 0 ? answer : NULL, &err);
    free(answer);
}

static void hand_over(struct lane *lane)
{
    struct error err;
    error_no_memory(&err);
    struct answer *answer = calloc(1, sizeof *answer);
    struct errand *errand = answer ? malloc(sizeof *errand) : NULL;
    if (errand)
        *errand = (struct errand){STAILQ_FIRST(&lane->views)->kind, lane->survey.snapshot, answer};
    if (!errand || mailbox_spawn(lane->mailbox, write_answer, errand, &err)) {
        snapshot_free(&lane->survey.snapshot);
        free(answer);
        end_view(lane, NULL, &err);
    }
    lane->survey = (struct survey){0};
}

static void on_idle(uv_idle_t *idle)
{
    struct lane *lane = idle->data;
    if (!survey_advance(&lane->survey, lane->viewer->daemon, STAILQ_FIRST(&lane->views)))
        return;
    uv_idle_stop(idle);
    hand_over(lane);
}

static int show(void *context, struct http_view *view, struct error *err)
{
    struct viewer *viewer = context;
    struct lane *lane = &viewer->lanes[view->kind];
    if (viewer->daemon->stopping)
        return error_set(err, ERROR_BUSY, "tanhd is stopping");
    if (view->model && !model_find(viewer->daemon, view->model, err))
        return -1;
    if (lane->count == MOST_WAITING)
        return error_set(err, ERROR_BUSY, "%d such requests are waiting already", MOST_WAITING);
    STAILQ_INSERT_TAIL(&lane->views, view, link);
    if (++lane->count == 1)
        uv_idle_start(&lane->surveying, on_idle);
    return 0;
}

static bool is_healthy(void *context)
{
    const struct viewer *viewer = context;
    return viewer->daemon->store_failure.code == ERROR_NONE;
}

struct http_viewer viewer_for_http(struct viewer *viewer)
{
    return (struct http_viewer){show, is_healthy, viewer};
}

struct viewer *viewer_start(struct daemon *daemon, struct error *err)
{
    struct viewer *viewer = calloc(1, sizeof *viewer);
    if (!viewer) {
        error_no_memory(err);
        return NULL;
    }
    viewer->daemon = daemon;
    bool is_whole = true;
    for (struct lane *lane = viewer->lanes; lane < viewer->lanes + HTTP_VIEW_KINDS; lane++) {
        lane->viewer = viewer;
        STAILQ_INIT(&lane->views);
        uv_idle_init(&daemon->loop, &lane->surveying);
        lane->surveying.data = lane;
        lane->mailbox = mailbox_open(&daemon->loop, on_mail, lane, err);
        is_whole = is_whole && lane->mailbox;
        viewer->open_lanes++;
    }
    if (is_whole)
        return viewer;
    viewer_stop(viewer);
    return NULL;
}

static void on_closed(uv_handle_t *handle)
{
    struct viewer *viewer = ((struct lane *)handle->data)->viewer;
    if (--viewer->open_lanes == 0)
        free(viewer);
}

void viewer_stop(struct viewer *viewer)
{
    struct error why;
    error_set(&why, ERROR_BUSY, "tanhd is stopping");
    for (size_t i = 0; viewer && i < HTTP_VIEW_KINDS; i++) {
        struct lane *lane = &viewer->lanes[i];
        while (lane->count > 0)
            end_view(lane, NULL, &why);
        snapshot_free(&lane->survey.snapshot);
        mailbox_close(lane->mailbox);
        uv_close((uv_handle_t *)&lane->surveying, on_closed);
    }
}
