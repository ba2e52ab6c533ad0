/* How the loop publishes through a connection that belongs to another thread. It never waits. */
#ifndef SOURCES_MQTT_OUTLET_H
#define SOURCES_MQTT_OUTLET_H

#include <stdbool.h>

#include "base/error.h"

#define MQTT_AT_LEAST_ONCE 1

struct mosquitto;
struct mqtt_outlet;

/* Returns one that the loop and the thread each release once, or NULL. */
struct mqtt_outlet *mqtt_outlet_create(struct error *err);
void mqtt_outlet_release(struct mqtt_outlet *outlet);

/* For the loop. False if the message is dropped: there is no connection, or it is far behind. */
bool mqtt_outlet_send(struct mqtt_outlet *outlet, const char *topic, const char *text,
                      bool retains);

/* For the thread. The client must last until NULL has taken its place. */
void mqtt_outlet_plug(struct mqtt_outlet *outlet, struct mosquitto *client);
void mqtt_outlet_note_sent(struct mqtt_outlet *outlet);

#endif
