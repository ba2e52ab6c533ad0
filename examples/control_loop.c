/* A 1 kHz loop that predicts from whichever version of a model the daemon serves, and goes on doing
 * so while the daemon is away. The arguments stand in for sensors:
 *
 *   cc control_loop.c $(pkg-config --cflags --libs tanhd-follow) -o control_loop
 *   ./control_loop nox NOX AT=4.6 AP=1018 AH=83 TIT=1086 TAT=550
 */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <tanhd/follow.h>

#define MOST_FEATURES 1024
#define TICKS_PER_SECOND 1000
#define TICKS_PER_REPORT 200
#define NANOSECONDS 1000000000

static volatile sig_atomic_t stopping;

static void stop(int signal_number)
{
    (void)signal_number;
    stopping = 1;
}

static void await_tick(struct timespec *tick)
{
    tick->tv_nsec += NANOSECONDS / TICKS_PER_SECOND;
    tick->tv_sec += tick->tv_nsec / NANOSECONDS;
    tick->tv_nsec %= NANOSECONDS;
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, tick, NULL);
}

/* A real controller would leave this to another thread: both calls may wait. */
static void report(struct tanhd_follower *follower, int64_t version, double output)
{
    struct tanhd_follower_status status;
    tanhd_follower_status(follower, &status);
    printf("version %" PRId64 " predicts %.9g%s%s\n", version, output, *status.problem ? "; " : "",
           status.problem);
    fflush(stdout);
}

static int control(struct tanhd_follower *follower, const double *features)
{
    struct timespec tick;
    clock_gettime(CLOCK_MONOTONIC, &tick);
    for (uint64_t ticks = 0; !stopping; ticks++) {
        double output;
        const int64_t version = tanhd_follower_predict(follower, features, &output);
        if (version <= 0) {
            fputs("no prediction: a value is not finite\n", stderr);
            return EXIT_FAILURE;
        }
        if (ticks % TICKS_PER_REPORT == 0)
            report(follower, version, output);
        await_tick(&tick);
    }
    return EXIT_SUCCESS;
}

/* Cuts "NAME=VALUE" down to its name. */
static bool read_feature(char *argument, double *value)
{
    char *equals = strrchr(argument, '='), *end;
    if (!equals)
        return false;
    *equals = '\0';
    *value = strtod(equals + 1, &end);
    return end > equals + 1 && *end == '\0';
}

int main(int argc, char **argv)
{
    double features[MOST_FEATURES];
    const int count = argc - 3;
    bool usable = count > 0 && count <= MOST_FEATURES;
    for (int i = 0; usable && i < count; i++)
        usable = read_feature(argv[3 + i], &features[i]);
    if (!usable) {
        fputs("usage: control_loop MODEL OUTPUT FEATURE=NUMBER...\n", stderr);
        return 2;
    }
    const struct tanhd_follow_options options = {
        .model = argv[1],
        .outputs = (const char *const *)&argv[2],
        .output_count = 1,
        .features = (const char *const *)&argv[3],
        .feature_count = (size_t)count,
    };
    struct tanhd_error err;
    struct tanhd_follower *follower = tanhd_follow(&options, &err);
    int status = EXIT_FAILURE;
    if (follower && tanhd_follower_wait(follower, 30000, &err) == 0) {
        signal(SIGINT, stop);
        signal(SIGTERM, stop);
        status = control(follower, features);
    } else {
        fprintf(stderr, "%s\n", err.message);
    }
    tanhd_follower_close(follower);
    return status;
}
