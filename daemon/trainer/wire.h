/* What the daemon and its trainer say to each other, as JSON lines on a socket. Both are the same
 * program, so this is no public format.
 *
 * The daemon sends requests. For each, the trainer sends any number of progress lines, then one
 * result line and the `size` bytes of the model file. Each line has the number of its `round`. The
 * trainer exits when the daemon hangs up. */
#ifndef TRAINER_WIRE_H
#define TRAINER_WIRE_H

#include <stddef.h>
#include <stdint.h>

#include <jansson.h>

#include "config/settings.h"
#include "train/round_task.h"
#include "train/runner.h"

#define WIRE_SOCKET 3 /* Not standard output, where a GPU library may print. */
#define WIRE_FLAG "--trainer"
#define WIRE_NO_BACKEND (-1)
#define WIRE_NO_ROUND 0 /* The request only wakes the GPU, and gets no answer. */

/* One round's work. */
struct train_request {
    const struct settings *settings;
    const char *state; /* The folder in use, which a reload does not change. */
    const char *model;
    int64_t now;       /* Rows must be complete by this time. */
    size_t least_rows; /* With fewer, only count them. */
    int64_t incumbent; /* The version that serves, or 0. */
    bool forced;
    enum incumbent_origin origin;
    bool wakes_gpu; /* It is likely to train, so the driver starts while the rows are read. */
};

json_t *wire_write_request(const struct train_request *request, int64_t round);

/* Release what a successful read leaves in *request with wire_free_request(). */
int wire_read_request(const json_t *message, struct train_request *request, struct error *err);
void wire_free_request(struct train_request *request);

/* These add and read the field "reasons". Reading leaves *reasons alone if there is none. */
void wire_write_reasons(json_t *message, const struct runner_reasons *reasons);
void wire_read_reasons(const json_t *message, struct runner_reasons *reasons);

#endif
