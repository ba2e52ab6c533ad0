#include "sources/mqtt_outlet.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include <mosquitto.h>

#define AT_MOST_ONCE 0 /* Each connection sends everything anew, and each step its state. */
#define MOST_UNSENT 8192

struct mqtt_outlet {
    pthread_mutex_t lock; /* Of `client`. */
    struct mosquitto *client;
    atomic_int unsent, users;
};

struct mqtt_outlet *mqtt_outlet_create(struct error *err)
{
    struct mqtt_outlet *outlet = calloc(1, sizeof *outlet);
    if (!outlet) {
        error_no_memory(err);
        return NULL;
    }
    pthread_mutex_init(&outlet->lock, NULL);
    outlet->users = 2;
    return outlet;
}

void mqtt_outlet_release(struct mqtt_outlet *outlet)
{
    if (--outlet->users > 0)
        return;
    pthread_mutex_destroy(&outlet->lock);
    free(outlet);
}

bool mqtt_outlet_send(struct mqtt_outlet *outlet, const char *topic, const char *text, bool retains)
{
    pthread_mutex_lock(&outlet->lock);
    const bool is_queued = outlet->client && outlet->unsent < MOST_UNSENT &&
                           mosquitto_publish(outlet->client, NULL, topic, (int)strlen(text), text,
                                             AT_MOST_ONCE, retains) == MOSQ_ERR_SUCCESS;
    outlet->unsent += is_queued;
    pthread_mutex_unlock(&outlet->lock);
    return is_queued;
}

void mqtt_outlet_plug(struct mqtt_outlet *outlet, struct mosquitto *client)
{
    pthread_mutex_lock(&outlet->lock);
    outlet->client = client;
    outlet->unsent = 0;
    pthread_mutex_unlock(&outlet->lock);
}

void mqtt_outlet_note_sent(struct mqtt_outlet *outlet)
{
    outlet->unsent--;
}
