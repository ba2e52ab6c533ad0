#include "sources/sources.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "loop/log.h"
#include "sources/http.h"
#include "sources/line_socket.h"
#include "sources/mqtt.h"
#include "sources/sysfs.h"

#define THREAD_PATIENCE SECOND

static const struct settings *settings_of(const struct sources *sources)
{
    return *sources->intake.host.settings;
}

static void on_room(struct intake *intake)
{
    struct sources *sources = (struct sources *)intake;
    if (sources->lines)
        line_socket_resume(sources->lines);
    if (sources->http)
        http_resume(sources->http);
    for (size_t i = 0; i < sources->broker_count; i++)
        mqtt_resume(sources->brokers[i]);
}

static void configure_http(struct sources *sources, const struct http_settings *old)
{
    const char *address = settings_of(sources)->http.listen.text;
    if (sources->http && address && strcmp(address, old->listen.text) == 0) {
        http_read_token(sources->http);
        return;
    }
    struct error err;
    http_close(sources->http);
    sources->http = address ? http_open(&sources->intake, &sources->viewer, &err) : NULL;
    if (address && !sources->http)
        log_error("http: %s", err.message);
}

static void configure_sysfs(struct sources *sources, const struct sysfs_settings *old)
{
    const struct sysfs_settings *settings = &settings_of(sources)->sysfs;
    if (sources->sysfs && strcmp(settings->signature, old->signature) == 0)
        return;
    struct error err;
    const bool is_wanted = settings->read || settings->file_count > 0;
    sysfs_close(sources->sysfs);
    sources->sysfs = is_wanted ? sysfs_open(&sources->intake, settings, &err) : NULL;
    if (is_wanted && !sources->sysfs)
        log_error("sysfs: %s", err.message);
}

/* Takes the broker with these very settings out of the list, if it is there. */
static struct mqtt *take_unchanged(struct sources *sources, const struct mqtt_settings *settings)
{
    for (size_t i = 0; i < sources->broker_count; i++) {
        struct mqtt *broker = sources->brokers[i];
        if (strcmp(broker->settings->signature, settings->signature) == 0) {
            sources->brokers[i] = sources->brokers[--sources->broker_count];
            broker->settings = settings;
            return broker;
        }
    }
    return NULL;
}

static void close_brokers(struct sources *sources)
{
    while (sources->broker_count > 0)
        mqtt_close(sources->brokers[--sources->broker_count]);
}

static void configure_brokers(struct sources *sources)
{
    const struct settings *settings = settings_of(sources);
    struct mqtt *unchanged[SETTINGS_MAX_BROKERS] = {0};
    for (size_t i = 0; i < settings->broker_count; i++)
        unchanged[i] = take_unchanged(sources, &settings->brokers[i]);
    close_brokers(sources);
    for (size_t i = 0; i < settings->broker_count; i++) {
        struct error err;
        struct mqtt *broker =
            unchanged[i] ? unchanged[i]
                         : mqtt_open(&sources->intake, &settings->brokers[i], &sources->feed, &err);
        if (unchanged[i])
            mqtt_publisher_greet(&broker->publisher, settings);
        if (broker)
            sources->brokers[sources->broker_count++] = broker;
        else
            log_error("mqtt %s: %s", settings->brokers[i].name, err.message);
    }
}

void sources_reconfigure(struct sources *sources, const struct settings *old)
{
    configure_http(sources, &old->http);
    configure_sysfs(sources, &old->sysfs);
    configure_brokers(sources);
}

int sources_start(struct sources *sources, const struct intake_host *host, const char *socket,
                  struct error *err)
{
    sources->intake.host = *host;
    sources->intake.on_room = on_room;
    intake_start(&sources->intake);
    source_init(&sources->socket, &sources->intake, "socket", NULL);
    source_set_state(&sources->socket, "listening", socket);

    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s/ingest.sock", (int)(strrchr(socket, '/') - socket), socket);
    sources->lines = line_socket_open(&sources->intake, path, err);
    if (!sources->lines)
        return -1;
    sources_reconfigure(sources, settings_of(sources));
    return 0;
}

void sources_stop(struct sources *sources)
{
    line_socket_close(sources->lines);
    http_close(sources->http);
    sysfs_close(sources->sysfs);
    close_brokers(sources);
    sources->lines = NULL;
    sources->http = NULL;
    sources->sysfs = NULL;
    intake_stop(&sources->intake);
}

void sources_free(struct sources *sources)
{
    mailbox_await_threads(THREAD_PATIENCE);
    intake_free(&sources->intake);
}

bool sources_publish(const struct sources *sources)
{
    for (size_t i = 0; i < sources->broker_count; i++)
        if (sources->brokers[i]->settings->publish)
            return true;
    return false;
}

void sources_publish_prediction(struct sources *sources, const struct model_settings *model,
                                const json_t *prediction)
{
    for (size_t i = 0; i < sources->broker_count; i++)
        mqtt_publisher_send_prediction(&sources->brokers[i]->publisher, model, prediction);
}

void sources_publish_finding(struct sources *sources, json_t *event)
{
    for (size_t i = 0; i < sources->broker_count; i++)
        mqtt_publisher_send_finding(&sources->brokers[i]->publisher, event);
}

json_t *sources_report(const struct sources *sources)
{
    json_t *report = json_object();
    source_report(&sources->socket, report);
    if (sources->lines)
        source_report(line_socket_source(sources->lines), report);
    if (sources->http)
        source_report(http_source(sources->http), report);
    for (size_t i = 0; i < sources->broker_count; i++) {
        const struct mqtt *broker = sources->brokers[i];
        source_report(&broker->source, report);
        mqtt_publisher_report(&broker->publisher, json_object_get(report, broker->source.name));
    }
    if (sources->sysfs)
        source_report(sysfs_source(sources->sysfs), report);
    return report;
}
