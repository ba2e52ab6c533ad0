#include "live_daemon.h"

#include <ftw.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "app/daemon.h"
#include "config/load.h"
#include "fuzz.h"
#include "protocol/client.h"
#include "trainer/wire.h"
#include "trainer/worker.h"

#define FIRST_SECOND 1735689600 /* 2025-01-01 */
#define ROWS 40
#define PATH_SIZE 256

#define SMALL_MODEL "inputs = x\nstep = 1s\nwindow = 100\nmembers = 1\nsteps = 2\n"

static const char configuration[] =
    "[daemon]\nstate = state\nsocket = tanhd.sock\n"
    "[training]\ndevice = cpu\nthreads = 1\n"
    "[channel x]\nfrom = other x\nmissing = -127\n"
#if TANHD_HAS_KISSFFT
    "[waveform ax]\nrate = 17\nfeatures = rms, kurtosis, bands(2), envelope(1-8, 1-3)\n"
#endif
    "[channel mode]\ncategories = idle, busy\n"
    "[model m]\ntarget = y\nlags = 0-1\nlayers = dense(2, tanh), dense(1)\n" SMALL_MODEL
    "[model c]\ntarget = mode\nlayers = dense(2)\n" SMALL_MODEL;

static struct {
    char folder[PATH_SIZE], config[2 * PATH_SIZE], socket[2 * PATH_SIZE];
    pthread_t thread;
    json_t *model;
} live;

void live_daemon_become_trainer(int argc, char **argv)
{
    struct error err;
    json_object_seed(1); /* Jansson wants this done before there are threads. */
    if (argc != 2 || strcmp(argv[1], WIRE_FLAG) != 0)
        return;
    REQUIRE_OK(worker_run(&err) == 0, err.message);
    _exit(EXIT_SUCCESS);
}

static void make_folder(void)
{
    const char *temporary = getenv("TMPDIR");
    snprintf(live.folder, sizeof live.folder, "%s/tanhd-fuzz-XXXXXX",
             temporary ? temporary : "/tmp");
    REQUIRE(mkdtemp(live.folder));
    snprintf(live.config, sizeof live.config, "%s/tanhd.ini", live.folder);
    snprintf(live.socket, sizeof live.socket, "%s/tanhd.sock", live.folder);
    FILE *file = fopen(live.config, "we");
    REQUIRE(file && fputs(configuration, file) >= 0 && fclose(file) == 0);
}

static void *serve(void *unused)
{
    struct error err;
    struct settings *settings = settings_load(live.config, NULL, &err);
    REQUIRE_OK(settings && daemon_run(live.config, settings, &err) == 0, err.message);
    return unused;
}

static json_t *ask(struct client *client, json_t *request)
{
    struct error err;
    json_t *reply = client_call(client, request, &err);
    REQUIRE_OK(reply, err.message);
    return reply;
}

static void train(struct client *client)
{
    json_t *rows = json_array();
    for (int i = 0; i < ROWS; i++)
        json_array_append_new(
            rows, json_pack("[iiis]", FIRST_SECOND + i, i % 7, i % 7 * 2, i % 7 ? "busy" : "idle"));
    json_decref(ask(client, json_pack("{ss s[sss] so}", "op", "write", "channels", "x", "y", "mode",
                                      "rows", rows)));
    json_decref(ask(client, json_pack("{ss ss}", "op", "train", "model", "m")));
    json_decref(ask(client, json_pack("{ss ss}", "op", "train", "model", "c")));
    live.model = ask(client, json_pack("{ss ss}", "op", "get_model", "model", "m"));
}

void live_daemon_start(void)
{
    struct sigaction interrupt;
    sigaction(SIGINT, NULL, &interrupt);
    make_folder();
    REQUIRE(pthread_create(&live.thread, NULL, serve, NULL) == 0);
    struct error err;
    struct client *client;
    while (!(client = client_connect(live.socket, &err)))
        usleep(1000);
    sigaction(SIGINT, &interrupt, NULL); /* Ctrl-C is for the fuzzer. */
    train(client);
    client_close(client);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void live_daemon_stop(void)
{
    REQUIRE(raise(SIGTERM) == 0 && pthread_join(live.thread, NULL) == 0);
    REQUIRE(nftw(live.folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS) == 0);
    json_decref(live.model);
}

const char *live_daemon_socket(void)
{
    return live.socket;
}

const char *live_daemon_model(void)
{
    return json_string_value(json_object_get(live.model, "data"));
}
