/* Asking the daemon, and reading its replies. */
#ifndef COMMANDS_REMOTE_H
#define COMMANDS_REMOTE_H

#include <jansson.h>

#include "commands/command.h"
#include "protocol/client.h"
#include "waveform/spec.h"

/* A new request for that operation, about `model` unless that is NULL. */
json_t *remote_request(const char *op, const char *model);

/* Connects and makes one request, whose reference it takes. Returns the reply, or NULL. */
json_t *remote_call(const struct ctl *ctl, json_t *request, struct error *err);

/* Prints and releases a result: as it is with --json, else with `show`. Returns the exit status. */
int remote_show(const struct ctl *ctl, json_t *result, void (*show)(json_t *result));

/* remote_call(), then remote_show() or the error. */
int remote_run(const struct ctl *ctl, json_t *request, void (*show)(json_t *reply));

/* Each returns a new reference, or NULL: the reply to `status`, and the entry for one channel in
 * the reply to `channels`. */
json_t *remote_status(struct client *client, struct error *err);
json_t *remote_channel(struct client *client, const char *channel, struct error *err);

/* A new list of the names that a channel's samples are stored under: its own and those in its
 * `from`, as far as they have any. With none, it holds just the name given. Or NULL. */
json_t *remote_stored_names(struct client *client, const char *channel, struct error *err);

/* A new reference to a model file's bytes, as the field "data" takes them; or NULL. */
json_t *remote_model_file(const char *path, struct error *err);

/* The daemon's waveforms. The caller frees list->items, after a failure too. */
int remote_waveforms(struct client *client, struct waveform_list *list, struct error *err);

/* A field of an object, which may be NULL; "", 0 or false if there is none of that type. */
const char *field_text(const json_t *object, const char *key);
long long field_integer(const json_t *object, const char *key);
double field_number(const json_t *object, const char *key);
bool field_is_true(const json_t *object, const char *key);

#endif
