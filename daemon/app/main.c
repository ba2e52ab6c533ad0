/* tanhd: the daemon or, started again by itself, its trainer. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include <jansson.h>

#include "app/daemon.h"
#include "config/load.h"
#include "loop/log.h"
#include "loop/service.h"
#include "trainer/wire.h"
#include "trainer/worker.h"

#define EXIT_USAGE 2
#define WANTED_FILES 4096

static const char help[] =
    "usage: tanhd [-c FILE] [--check]\n"
    "\n"
    "Stores sensor samples, keeps models trained on them, and serves predictions on a socket.\n"
    "\n"
    "  -c, --config FILE  the configuration; default " SETTINGS_DEFAULT_PATH "\n"
    "      --check        read the configuration, report any mistake, and exit\n"
    "  -h, --help\n"
    "      --version\n"
    "\n"
    "It stays in the foreground and logs to standard error. SIGHUP reloads the configuration;\n"
    "SIGTERM and SIGINT commit everything and stop. \"tanhctl status\" shows how it is doing.\n";

static int report(const struct error *err)
{
    log_error("%s", err->message);
    return err->code == ERROR_CONFIG ? EXIT_USAGE : EXIT_FAILURE;
}

static int usage(void)
{
    fputs("usage: tanhd [-c FILE] [--check]\n", stderr);
    return EXIT_USAGE;
}

/* The usual soft limit of 1,024 files leaves little beside 700 clients.  */
static void raise_file_limit(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < WANTED_FILES) {
        files.rlim_cur = files.rlim_max < WANTED_FILES ? files.rlim_max : WANTED_FILES;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static int serve(const char *path, struct settings *settings)
{
    struct error err;
    raise_file_limit();
    service_start();
    return daemon_run(path, settings, &err) ? report(&err) : EXIT_SUCCESS;
}

static int run(const char *path, bool check_only)
{
    struct error err;
    struct settings *settings = settings_load(path, NULL, &err);
    if (!settings)
        return report(&err);
    if (!check_only)
        return serve(path, settings);
    printf("The configuration is valid, with %zu model%s.\n", settings->model_count,
           settings->model_count == 1 ? "" : "s");
    settings_free(settings);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'},
        {"check", no_argument, NULL, 'k'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},
        {0},
    };
    json_object_seed(0); /* Jansson wants this done before there are threads. */
    if (argc == 2 && strcmp(argv[1], WIRE_FLAG) == 0) {
        struct error err;
        return worker_run(&err) ? report(&err) : EXIT_SUCCESS;
    }

    const char *path = SETTINGS_DEFAULT_PATH;
    bool check_only = false;
    for (int option; (option = getopt_long(argc, argv, "c:h", options, NULL)) != -1;) {
        switch (option) {
        case 'c':
            path = optarg;
            break;
        case 'k':
            check_only = true;
            break;
        case 'h':
            fputs(help, stdout);
            return EXIT_SUCCESS;
        case 'v':
            puts("tanhd " TANHD_VERSION);
            return EXIT_SUCCESS;
        default:
            return usage();
        }
    }
    return optind < argc ? usage() : run(path, check_only);
}
