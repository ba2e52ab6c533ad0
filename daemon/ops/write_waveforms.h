/* The field "waveforms" of the `write` operation. */
#ifndef OPS_WRITE_WAVEFORMS_H
#define OPS_WRITE_WAVEFORMS_H

#include "rpc/request.h"
#include "store/sample_batch.h"

struct waveform_write;

/* On any thread: takes the samples out of the request's fields. Returns what the caller releases
 * with waveform_write_free(), or NULL. */
struct waveform_write *waveform_write_read(struct request *request, struct error *err);
void waveform_write_free(struct waveform_write *write); /* Accepts NULL. */

/* Either fails, having changed nothing, or has the samples analysed off the loop. It then ends the
 * request, or else adds the features to `batch` and calls `commit`, as it would an operation's
 * `start`. */
int waveform_write_start(struct waveform_write *write, struct sample_batch *batch,
                         int (*commit)(struct request *request, struct error *err),
                         struct error *err);

#endif
