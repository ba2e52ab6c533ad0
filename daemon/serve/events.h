/* What subscribers are told: each new version of a model, and a prediction once a step. */
#ifndef SERVE_EVENTS_H
#define SERVE_EVENTS_H

#include "serve/daemon.h"
#include "serve/model.h"

/* Announces the version that the model has begun to serve. */
void events_publish_model(struct daemon *daemon, const struct model *model);

#endif
