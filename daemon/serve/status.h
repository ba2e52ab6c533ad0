/* The parts of the reply to `status`. Each is a new reference that shares nothing with the daemon.
 */
#ifndef SERVE_STATUS_H
#define SERVE_STATUS_H

#include <jansson.h>

#include "serve/model.h"

json_t *status_of_daemon(const struct daemon *daemon); /* Its "models" are still empty. */
json_t *status_of_model(struct daemon *daemon, const struct model *model);

#endif
