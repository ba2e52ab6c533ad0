/* The running daemon. All of it belongs to the loop's thread, except where a field says otherwise.
 */
#ifndef SERVE_DAEMON_H
#define SERVE_DAEMON_H

#include <stdbool.h>
#include <stddef.h>

#include <uv.h>

#include "base/error.h"
#include "config/settings.h"
#include "publish/http_routes.h"
#include "publish/latency.h"
#include "publish/mqtt_publisher.h"
#include "serve/clients.h"
#include "serve/following.h"
#include "serve/large_calls.h"
#include "serve/recall.h"
#include "serve/upkeep.h"
#include "sources/sources.h"
#include "store/catalog.h"
#include "store/recent.h"
#include "store/writer.h"

struct daemon {
    uv_loop_t loop;
    bool stopping;

    /* These never change, so any thread may read them. */
    const char *config_path;
    char *state, *socket;

    /* A reload replaces these together. Keep no pointer into them across a turn of the loop. */
    struct settings *settings;
    struct model **models; /* One for each of settings->models. */
    struct recent *recent;
    struct recall recall;
    struct error reload_failure; /* Of the last one. */

    int state_lock;
    /* These two are used only by the writer's jobs, once that has started. */
    struct store *store;
    struct following following;

    struct writer *writer;
    struct catalog catalog;
    struct error store_failure; /* Of the last commit of samples. */
    struct upkeep upkeep;

    struct sources sources;
    struct http_viewer http_viewer;
    struct mqtt_publisher mqtt;
    struct clients clients;
    struct large_calls large_calls;

    struct viewer *viewer;
    struct latency predict_latency; /* For any thread. */

    struct rounds *rounds;
    uv_timer_t prediction_timer, watch_timer, heartbeat;
    bool watching; /* The watch timer's job is with the writer. */
    uv_signal_t signals[3];
};

/* Serves until SIGTERM or SIGINT, and then returns 0 with everything committed. Takes over
 * `settings`, which were read from `config_path`. Fails only while starting. */
int daemon_run(const char *config_path, struct settings *settings, struct error *err);

#endif
