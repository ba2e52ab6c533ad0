#include "loop/mailbox.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/times.h"
#include "loop/clock.h"

#define MAX_QUEUED_BYTES ((size_t)2 << 20) /* Beyond this, mailbox_post() waits. */
#define STACK_BYTES ((size_t)1 << 20)

struct mailbox {
    uv_async_t wake_loop;
    void (*on_message)(void *context);
    void *context;

    pthread_mutex_t lock; /* Of all that follows. */
    pthread_cond_t changed;
    STAILQ_HEAD(, mailbox_message) queue;
    size_t bytes;
    size_t users; /* The loop, and each thread. */
    bool closed;
};

struct worker {
    struct mailbox *mailbox;
    void (*work)(struct mailbox *mailbox, void *argument);
    void *argument;
};

static atomic_int running_threads;

static void release(struct mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    const bool is_last = --mailbox->users == 0;
    pthread_mutex_unlock(&mailbox->lock);
    if (!is_last)
        return;
    for (struct mailbox_message *message; (message = mailbox_take(mailbox));)
        free(message);
    pthread_cond_destroy(&mailbox->changed);
    pthread_mutex_destroy(&mailbox->lock);
    free(mailbox);
}

static void on_wake(uv_async_t *handle)
{
    const struct mailbox *mailbox = handle->data;
    mailbox->on_message(mailbox->context);
}

struct mailbox *mailbox_open(uv_loop_t *loop, void (*on_message)(void *context), void *context,
                             struct error *err)
{
    struct mailbox *mailbox = calloc(1, sizeof *mailbox);
    if (!mailbox || uv_async_init(loop, &mailbox->wake_loop, on_wake)) {
        free(mailbox);
        error_no_memory(err);
        return NULL;
    }
    mailbox->wake_loop.data = mailbox;
    mailbox->on_message = on_message;
    mailbox->context = context;
    mailbox->users = 1;
    STAILQ_INIT(&mailbox->queue);
    pthread_cond_init(&mailbox->changed, NULL);
    pthread_mutex_init(&mailbox->lock, NULL);
    return mailbox;
}

static void on_closed(uv_handle_t *handle)
{
    release(handle->data);
}

void mailbox_close(struct mailbox *mailbox)
{
    if (!mailbox)
        return;
    pthread_mutex_lock(&mailbox->lock);
    mailbox->closed = true;
    pthread_cond_broadcast(&mailbox->changed);
    pthread_mutex_unlock(&mailbox->lock);
    uv_close((uv_handle_t *)&mailbox->wake_loop, on_closed);
}

struct mailbox_message *mailbox_take(struct mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    struct mailbox_message *message = STAILQ_FIRST(&mailbox->queue);
    if (message && mailbox->bytes > MAX_QUEUED_BYTES)
        pthread_cond_broadcast(&mailbox->changed);
    if (message) {
        STAILQ_REMOVE_HEAD(&mailbox->queue, link);
        mailbox->bytes -= message->size;
    }
    pthread_mutex_unlock(&mailbox->lock);
    return message;
}

void mailbox_wake_loop(struct mailbox *mailbox)
{
    uv_async_send(&mailbox->wake_loop);
}

bool mailbox_post(struct mailbox *mailbox, struct mailbox_message *message)
{
    pthread_mutex_lock(&mailbox->lock);
    while (!mailbox->closed && mailbox->bytes > MAX_QUEUED_BYTES)
        pthread_cond_wait(&mailbox->changed, &mailbox->lock);
    const bool is_open = !mailbox->closed;
    if (is_open && message) {
        STAILQ_INSERT_TAIL(&mailbox->queue, message, link);
        mailbox->bytes += message->size;
        uv_async_send(&mailbox->wake_loop);
    } else {
        free(message);
    }
    pthread_mutex_unlock(&mailbox->lock);
    return is_open;
}

bool mailbox_sleep(struct mailbox *mailbox, int64_t duration)
{
    const int64_t end = clock_monotonic() + duration;
    const struct timespec until = {end / SECOND, end % SECOND};
    pthread_mutex_lock(&mailbox->lock);
    while (!mailbox->closed && duration > 0 &&
           pthread_cond_clockwait(&mailbox->changed, &mailbox->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
    const bool is_open = !mailbox->closed;
    pthread_mutex_unlock(&mailbox->lock);
    return is_open;
}

static void end_worker(struct worker *worker)
{
    release(worker->mailbox);
    free(worker->argument);
    free(worker);
    running_threads--;
}

static void *run_worker(void *context)
{
    struct worker *worker = context;
    worker->work(worker->mailbox, worker->argument);
    end_worker(worker);
    return NULL;
}

int mailbox_spawn(struct mailbox *mailbox, void (*work)(struct mailbox *mailbox, void *argument),
                  void *argument, struct error *err)
{
    struct worker *worker = argument ? malloc(sizeof *worker) : NULL;
    if (!worker) {
        free(argument);
        return error_no_memory(err);
    }
    *worker = (struct worker){mailbox, work, argument};
    pthread_mutex_lock(&mailbox->lock);
    mailbox->users++;
    pthread_mutex_unlock(&mailbox->lock);
    running_threads++;

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_t thread;
    const int cause = pthread_create(&thread, &attributes, run_worker, worker);
    pthread_attr_destroy(&attributes);
    if (cause == 0)
        return 0;
    end_worker(worker);
    return error_set(err, ERROR_SYSTEM, "start a thread: %s", strerror(cause));
}

void mailbox_await_threads(int64_t timeout)
{
    for (const int64_t end = clock_monotonic() + timeout;
         running_threads > 0 && clock_monotonic() < end;)
        nanosleep(&(struct timespec){.tv_nsec = 5 * MILLISECOND}, NULL);
}
