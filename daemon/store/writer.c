#include "store/writer.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "store/store_private.h"

struct queue {
    struct store_job *first, *last;
};

struct writer {
    struct store *store;
    pthread_t thread;
    uv_async_t wake_loop;
    struct writer_listener listener;
    size_t open_jobs; /* This and the next are the loop's own. */
    int64_t backlog;

    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t changed;
    struct queue waiting, finished;
    bool stopping, has_upkeep;
    int64_t time; /* For the store, or 0 once it has been told. */
};

/* Jobs that share a commit. */
struct group {
    struct queue jobs;
    struct store_need need;
};

/* It travels among the finished jobs, as one without `run`. */
struct report {
    struct store_job job;
    const struct writer *writer;
    struct store_news news;
};

static void push(struct queue *queue, struct store_job *job)
{
    job->next = NULL;
    if (queue->first)
        queue->last->next = job;
    else
        queue->first = job;
    queue->last = job;
}

static struct store_job *pop(struct queue *queue)
{
    struct store_job *job = queue->first;
    if (job)
        queue->first = job->next;
    return job;
}

/* Deleting has a commit to itself, so that it goes through when the disk is full. */
static bool may_join(const struct group *group, const struct store_job *job, int64_t most_bytes)
{
    if (!group->jobs.first)
        return true;
    if (group->need.frees || job->need.frees || group->need.is_alone || job->need.is_alone)
        return false;
    return (group->need.bytes > 0) == (job->need.bytes > 0) &&
           group->need.bytes + job->need.bytes <= most_bytes;
}

/* Waits for work. The group is empty if that is only upkeep. Returns false when it is time to stop.
 */
static bool take_group(struct writer *writer, struct group *group)
{
    *group = (struct group){0};
    pthread_mutex_lock(&writer->lock);
    while (!writer->waiting.first && !writer->has_upkeep && !writer->stopping)
        pthread_cond_wait(&writer->changed, &writer->lock);
    while (writer->waiting.first &&
           may_join(group, writer->waiting.first, writer->store->space.reserve)) {
        group->need.bytes += writer->waiting.first->need.bytes;
        group->need.frees = writer->waiting.first->need.frees;
        group->need.is_alone = writer->waiting.first->need.is_alone;
        push(&group->jobs, pop(&writer->waiting));
    }
    writer->has_upkeep = false;
    if (writer->time)
        store_set_time(writer->store, writer->time);
    writer->time = 0;
    const bool goes_on = !writer->stopping;
    pthread_mutex_unlock(&writer->lock);
    return goes_on;
}

static void finish(struct writer *writer, struct queue *jobs, const struct error *failure)
{
    pthread_mutex_lock(&writer->lock);
    for (struct store_job *job; (job = pop(jobs));) {
        if (failure)
            job->failure = *failure;
        push(&writer->finished, job);
    }
    pthread_cond_broadcast(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
    uv_async_send(&writer->wake_loop);
}

static void deliver_report(struct store_job *job, const struct error *failure)
{
    struct report *report = (struct report *)job;
    const struct writer_listener *listener = &report->writer->listener;
    listener->on_news(listener->context, &report->news, failure);
    store_news_free(&report->news);
    free(report);
}

static enum upkeep_state keep_up(struct writer *writer, int64_t bytes)
{
    struct report *report = calloc(1, sizeof *report);
    if (!report)
        return UPKEEP_FAILED;
    struct error err;
    const enum upkeep_state state = store_upkeep(writer->store, bytes, &report->news, &err);
    if (state != UPKEEP_FAILED && store_news_is_empty(&report->news)) {
        store_news_free(&report->news);
        free(report);
        return state;
    }
    report->writer = writer;
    report->job.done = deliver_report;
    finish(writer, &(struct queue){&report->job, &report->job},
           state == UPKEEP_FAILED ? &err : NULL);
    return state;
}

/* A failure of upkeep is no reason not to try. */
static void commit_group(struct writer *writer, struct group *group)
{
    struct store *store = writer->store;
    struct error err;
    while (keep_up(writer, group->need.frees ? 0 : group->need.bytes) == UPKEEP_URGENT)
        continue;
    int result = store_begin(store, group->need, &err);
    for (struct store_job *job = group->jobs.first; job && result == 0; job = job->next)
        result = job->run(job, store, &err);
    const bool failed = result || store_commit(store, &err);
    if (failed)
        store_rollback(store, &err);
    finish(writer, &group->jobs, failed ? &err : NULL);
}

/* Upkeep that has failed is tried again only with the next commit, so a full disk costs no time. */
static void *write_jobs(void *context)
{
    struct writer *writer = context;
    for (struct group group; take_group(writer, &group);) {
        const bool has_jobs = group.jobs.first;
        if (has_jobs)
            commit_group(writer, &group);
        if (has_jobs || keep_up(writer, 0) > UPKEEP_DONE)
            writer_nudge(writer);
    }
    keep_up(writer, 0); /* The copy of a model that has just been committed. */
    return NULL;
}

static void end_jobs(struct writer *writer, bool wait)
{
    pthread_mutex_lock(&writer->lock);
    while (wait && !writer->finished.first)
        pthread_cond_wait(&writer->changed, &writer->lock);
    struct queue finished = writer->finished;
    writer->finished = (struct queue){0};
    pthread_mutex_unlock(&writer->lock);

    for (struct store_job *job; (job = pop(&finished));) {
        writer->open_jobs -= job->run != NULL;
        writer->backlog -= job->need.bytes;
        job->done(job, job->failure.code == ERROR_NONE ? NULL : &job->failure);
    }
}

static void on_wake(uv_async_t *handle)
{
    end_jobs(handle->data, false);
}

static void on_closed(uv_handle_t *handle)
{
    struct writer *writer = handle->data;
    pthread_cond_destroy(&writer->changed);
    pthread_mutex_destroy(&writer->lock);
    free(writer);
}

struct writer *writer_start(uv_loop_t *loop, struct store *store,
                            const struct writer_listener *listener, struct error *err)
{
    struct writer *writer = calloc(1, sizeof *writer);
    if (!writer || uv_async_init(loop, &writer->wake_loop, on_wake)) {
        free(writer);
        error_no_memory(err);
        return NULL;
    }
    writer->store = store;
    writer->listener = *listener;
    writer->has_upkeep = true;
    writer->wake_loop.data = writer;
    pthread_mutex_init(&writer->lock, NULL);
    pthread_cond_init(&writer->changed, NULL);
    const int cause = pthread_create(&writer->thread, NULL, write_jobs, writer);
    if (cause == 0)
        return writer;
    error_set(err, ERROR_SYSTEM, "start the writer thread: %s", strerror(cause));
    uv_close((uv_handle_t *)&writer->wake_loop, on_closed);
    return NULL;
}

void writer_submit(struct writer *writer, struct store_job *job)
{
    job->failure.code = ERROR_NONE;
    writer->open_jobs++;
    writer->backlog += job->need.bytes;
    pthread_mutex_lock(&writer->lock);
    push(&writer->waiting, job);
    pthread_cond_broadcast(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
}

void writer_nudge(struct writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    writer->has_upkeep = true;
    pthread_cond_broadcast(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
}

void writer_tell_time(struct writer *writer, int64_t now)
{
    pthread_mutex_lock(&writer->lock);
    writer->time = now;
    pthread_mutex_unlock(&writer->lock);
    writer_nudge(writer);
}

int64_t writer_backlog(const struct writer *writer)
{
    return writer->backlog;
}

void writer_stop(struct writer *writer)
{
    if (!writer)
        return;
    while (writer->open_jobs > 0)
        end_jobs(writer, true);
    pthread_mutex_lock(&writer->lock);
    writer->stopping = true;
    pthread_cond_broadcast(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
    pthread_join(writer->thread, NULL);
    end_jobs(writer, false);
    uv_close((uv_handle_t *)&writer->wake_loop, on_closed);
}
