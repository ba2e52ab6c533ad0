#include "store/writer.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define COMMIT_SAMPLES 100000 /* A commit takes no more jobs once it has this many. */

struct queue {
    struct store_job *first, *last;
};

struct writer {
    struct store *store;
    pthread_t thread;
    uv_async_t wake_loop;
    size_t open_jobs, backlog; /* The loop's own. */

    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t changed;
    struct queue waiting, finished;
    bool stopping;
};

static void push(struct queue *queue, struct store_job *job)
{
    job->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = job;
    queue->last = job;
}

static struct store_job *pop(struct queue *queue)
{
    struct store_job *job = queue->first;
    if (job)
        queue->first = job->next;
    return job;
}

/* Waits for work. The group is empty only when it is time to stop. */
static struct queue take_group(struct writer *writer)
{
    struct queue group = {0};
    pthread_mutex_lock(&writer->lock);
    while (!writer->waiting.first && !writer->stopping)
        pthread_cond_wait(&writer->changed, &writer->lock);
    for (size_t samples = 0; writer->waiting.first && samples < COMMIT_SAMPLES;) {
        samples += writer->waiting.first->samples;
        push(&group, pop(&writer->waiting));
    }
    pthread_mutex_unlock(&writer->lock);
    return group;
}

static int commit_group(struct store *store, const struct queue *group, struct error *err)
{
    int result = store_begin(store, err);
    for (struct store_job *job = group->first; job && result == 0; job = job->next)
        result = job->run(job, store, err);
    if (result == 0 && store_commit(store, err) == 0)
        return 0;
    store_rollback(store);
    return -1;
}

static void *write_jobs(void *context)
{
    struct writer *writer = context;
    for (struct queue group = take_group(writer); group.first; group = take_group(writer)) {
        struct error err;
        const bool failed = commit_group(writer->store, &group, &err) != 0;
        pthread_mutex_lock(&writer->lock);
        for (struct store_job *job; (job = pop(&group));) {
            if (failed)
                job->failure = err;
            push(&writer->finished, job);
        }
        pthread_cond_broadcast(&writer->changed);
        pthread_mutex_unlock(&writer->lock);
        uv_async_send(&writer->wake_loop);
    }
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
        writer->open_jobs--;
        writer->backlog -= job->samples;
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

struct writer *writer_start(uv_loop_t *loop, struct store *store, struct error *err)
{
    struct writer *writer = calloc(1, sizeof *writer);
    if (!writer || uv_async_init(loop, &writer->wake_loop, on_wake)) {
        free(writer);
        error_no_memory(err);
        return NULL;
    }
    writer->store = store;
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
    writer->backlog += job->samples;
    pthread_mutex_lock(&writer->lock);
    push(&writer->waiting, job);
    pthread_cond_broadcast(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
}

size_t writer_backlog(const struct writer *writer)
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
    uv_close((uv_handle_t *)&writer->wake_loop, on_closed);
}
