/* The follower's thread, and the calls by which a program meets it.
 *
 * The thread subscribes to the daemon's `model` events, loads each version and hands it over. When
 * the connection ends it retries, with exponential backoff from FIRST_RETRY to LONGEST_RETRY. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tanhd/follow.h>

#include "base/array.h"
#include "base/base64.h"
#include "base/names.h"
#include "base/times.h"
#include "follow/version.h"
#include "protocol/client.h"
#include "protocol/message.h"

#define FIRST_RETRY (20 * MILLISECOND)
#define LONGEST_RETRY SECOND

/* The handover of versions is a triple buffer. The program may predict in a loop with a deadline,
 * so it must never wait for a lock or call free(), even when the version changes.
 *
 * Each of three slots has one owner at a time: the producer (the follower's thread), the consumer
 * (the program), or neither, which is the middle one. A side changes slots only by one atomic
 * exchange of its index with `middle`, so the two never hold the same slot.
 *
 * The producer fills its slot and exchanges it, with the flag UNSEEN. What it gets back is empty, a
 * version that was never used, or one that the consumer has left; so it can free that at once. The
 * consumer exchanges only when it sees the flag, and so never goes back to an older version. */
struct handover {
    struct version *slots[3];
    unsigned producer, consumer; /* Indices of slots. */
    atomic_uint middle;          /* The third index, perhaps with UNSEEN. */
};

#define UNSEEN 4U /* A bit above the indices. */

_Static_assert(ATOMIC_INT_LOCK_FREE == 2, "a prediction must take no lock");

/* Takes over `version`. */
static void handover_give(struct handover *handover, struct version *version)
{
    handover->slots[handover->producer] = version;
    handover->producer = atomic_exchange(&handover->middle, handover->producer | UNSEEN) & ~UNSEEN;
    version_free(handover->slots[handover->producer]);
    handover->slots[handover->producer] = NULL;
}

/* The newest version, valid until the next call; or NULL before the first. */
static struct version *handover_take(struct handover *handover)
{
    if (atomic_load(&handover->middle) & UNSEEN)
        handover->consumer = atomic_exchange(&handover->middle, handover->consumer) & ~UNSEEN;
    return handover->slots[handover->consumer];
}

struct tanhd_follower {
    char *socket, *model;
    struct columns features, outputs;
    struct handover handover;
    pthread_t thread;

    pthread_mutex_t lock; /* Of all below. A prediction needs none of it. */
    pthread_cond_t changed;
    struct tanhd_follower_status status;
    bool passed_over, closing;
    struct client *connection; /* The thread's, for interrupting it. */
};

static struct timespec deadline_after(int64_t delay)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    const int64_t deadline = now.tv_sec * SECOND + now.tv_nsec + delay;
    return (struct timespec){deadline / SECOND, deadline % SECOND};
}

static void copy_message(char copy[TANHD_MESSAGE_SIZE], const char *text)
{
    const size_t length = text_cut(text, strlen(text), TANHD_MESSAGE_SIZE - 1);
    snprintf(copy, TANHD_MESSAGE_SIZE, "%.*s", (int)length, text);
}

static void set_status(struct tanhd_follower *follower, bool connected, const char *problem)
{
    pthread_mutex_lock(&follower->lock);
    follower->status.connected = connected;
    follower->passed_over = false;
    copy_message(follower->status.problem, problem);
    pthread_mutex_unlock(&follower->lock);
}

static struct version *read_version(const struct tanhd_follower *follower, int64_t number,
                                    const json_t *data, struct error *err)
{
    size_t size;
    void *file = base64_from_json(data, &size);
    struct version *version = NULL;
    if (number <= 0 || !json_is_string(data))
        error_set(err, ERROR_BAD_REQUEST, "the event lacks its version or its data");
    else if (!file)
        error_no_memory(err);
    else
        version = version_load(number, file, size, &follower->features, &follower->outputs, err);
    free(file);
    return version;
}

/* Fails only if trying again may help. */
static int take_event(struct tanhd_follower *follower, const json_t *event, struct error *err)
{
    const int64_t number = json_integer_value(json_object_get(event, "version"));
    struct version *version = read_version(follower, number, json_object_get(event, "data"), err);
    if (version)
        handover_give(&follower->handover, version);
    else
        error_prefix(err, "passing over version %lld of %s", (long long)number, follower->model);
    if (!version && err->code == ERROR_SYSTEM)
        return -1;

    pthread_mutex_lock(&follower->lock);
    if (version)
        follower->status.version = number;
    follower->passed_over = !version;
    copy_message(follower->status.problem, version ? "" : err->message);
    pthread_cond_broadcast(&follower->changed);
    pthread_mutex_unlock(&follower->lock);
    return 0;
}

/* Returns when the connection ends, with the cause, and says whether all went well until then. */
static bool listen_to(struct tanhd_follower *follower, struct client *connection, struct error *err)
{
    json_t *request = json_pack("{s:s, s:s, s:[s]}", "op", "subscribe", "model", follower->model,
                                "events", "model");
    json_t *line = client_call(connection, request, err);
    if (!line)
        return false;
    json_decref(line);
    set_status(follower, true, "the daemon has sent no version yet; see `tanhctl status`");
    int result = 0;
    while (result == 0 && (line = client_event(connection, err))) {
        result = take_event(follower, line, err);
        json_decref(line);
    }
    return result == 0;
}

/* Returns false if the follower is closing. */
static bool set_connection(struct tanhd_follower *follower, struct client *connection)
{
    pthread_mutex_lock(&follower->lock);
    follower->connection = connection;
    const bool goes_on = !follower->closing;
    pthread_mutex_unlock(&follower->lock);
    return goes_on;
}

/* Returns false, at once, if the follower is closing. */
static bool sleep_for(struct tanhd_follower *follower, int64_t delay)
{
    const struct timespec deadline = deadline_after(delay);
    pthread_mutex_lock(&follower->lock);
    while (!follower->closing && pthread_cond_clockwait(&follower->changed, &follower->lock,
                                                        CLOCK_MONOTONIC, &deadline) == 0)
        continue;
    const bool goes_on = !follower->closing;
    pthread_mutex_unlock(&follower->lock);
    return goes_on;
}

static void *follow(void *context)
{
    struct tanhd_follower *follower = context;
    pthread_setname_np(pthread_self(), "tanhd-follow");
    int64_t delay = FIRST_RETRY;
    do {
        struct error err = {0};
        struct client *connection = client_try_connect(follower->socket, &err);
        const bool worked = connection && set_connection(follower, connection) &&
                            listen_to(follower, connection, &err);
        set_connection(follower, NULL);
        client_close(connection);
        set_status(follower, false, err.message);
        delay = worked ? FIRST_RETRY : 2 * delay;
        if (delay > LONGEST_RETRY)
            delay = LONGEST_RETRY;
    } while (sleep_for(follower, delay));
    return NULL;
}

/* The thread takes none of the program's signals, and does not inherit a real-time priority. */
static int start_thread(struct tanhd_follower *follower, struct error *err)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    const int policy = sched_getscheduler(0);
    if (policy == SCHED_FIFO || policy == SCHED_RR) {
        pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED);
        pthread_attr_setschedpolicy(&attributes, SCHED_OTHER);
        pthread_attr_setschedparam(&attributes, &(struct sched_param){0});
    }
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int cause = pthread_create(&follower->thread, &attributes, follow, follower);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return cause ? error_set(err, ERROR_SYSTEM, "start a thread: %s", strerror(cause)) : 0;
}

static int copy_options(struct tanhd_follower *follower, const struct tanhd_follow_options *options,
                        struct error *err)
{
    const char *model = options->model ? options->model : "";
    if (name_check(model, err))
        return error_prefix(err, "the model");
    follower->model = strdup(model);
    follower->socket = strdup(options->socket ? options->socket : client_default_socket());
    if (!follower->model || !follower->socket)
        return error_no_memory(err);
    if (columns_copy(&follower->features, "feature", options->features, options->feature_count,
                     err))
        return -1;
    return columns_copy(&follower->outputs, "output", options->outputs, options->output_count, err);
}

static void destroy(struct tanhd_follower *follower)
{
    pthread_cond_destroy(&follower->changed);
    pthread_mutex_destroy(&follower->lock);
    for (size_t i = 0; i < ARRAY_LENGTH(follower->handover.slots); i++)
        version_free(follower->handover.slots[i]);
    columns_free(&follower->features);
    columns_free(&follower->outputs);
    free(follower->socket);
    free(follower->model);
    free(follower);
}

struct tanhd_follower *tanhd_follow(const struct tanhd_follow_options *options,
                                    struct tanhd_error *err)
{
    struct error cause;
    json_object_seed(0); /* Jansson wants this done before there are threads. */
    struct tanhd_follower *follower = calloc_or_error(1, sizeof *follower, &cause);
    if (!follower)
        goto fail;
    follower->handover = (struct handover){.producer = 0, .middle = 1, .consumer = 2};
    copy_message(follower->status.problem, "the daemon has not answered yet");
    pthread_mutex_init(&follower->lock, NULL);
    pthread_cond_init(&follower->changed, NULL);

    if (copy_options(follower, options, &cause) == 0 && start_thread(follower, &cause) == 0)
        return follower;
    destroy(follower);
fail:
    err->code = cause.code == ERROR_SYSTEM ? TANHD_NO_MEMORY : TANHD_INVALID;
    copy_message(err->message, cause.message);
    return NULL;
}

void tanhd_follower_close(struct tanhd_follower *follower)
{
    if (!follower)
        return;
    pthread_mutex_lock(&follower->lock);
    follower->closing = true;
    if (follower->connection)
        client_interrupt(follower->connection);
    pthread_cond_broadcast(&follower->changed);
    pthread_mutex_unlock(&follower->lock);
    pthread_join(follower->thread, NULL);
    destroy(follower);
}

int tanhd_follower_wait(struct tanhd_follower *follower, unsigned milliseconds,
                        struct tanhd_error *err)
{
    const struct timespec deadline = deadline_after(milliseconds * MILLISECOND);
    pthread_mutex_lock(&follower->lock);
    while (follower->status.version == TANHD_NO_VERSION && !follower->passed_over &&
           pthread_cond_clockwait(&follower->changed, &follower->lock, CLOCK_MONOTONIC,
                                  &deadline) == 0)
        continue;
    const bool ready = follower->status.version != TANHD_NO_VERSION;
    if (!ready) {
        err->code = follower->passed_over ? TANHD_INVALID : TANHD_UNAVAILABLE;
        copy_message(err->message, follower->status.problem);
    }
    pthread_mutex_unlock(&follower->lock);
    return ready ? 0 : -1;
}

int64_t tanhd_follower_predict(struct tanhd_follower *follower, const double *features,
                               double *outputs)
{
    struct version *version = handover_take(&follower->handover);
    return version ? version_predict(version, features, outputs) : TANHD_NO_VERSION;
}

void tanhd_follower_status(struct tanhd_follower *follower, struct tanhd_follower_status *status)
{
    pthread_mutex_lock(&follower->lock);
    *status = follower->status;
    pthread_mutex_unlock(&follower->lock);
}
