/* The driver of [waveform NAME], as operations and the page see it. Each waveform does its jobs on
 * libuv's pool, one at a time and in order. For the loop's thread. */
#ifndef SOURCES_WAVEFORM_H
#define SOURCES_WAVEFORM_H

#include <sys/queue.h>

#include "sources/source.h"
#include "sources/waveform_worker.h"

struct waveform; /* It begins with a struct source, and lasts until a reload or its last job. */

extern const struct source_driver waveform_driver;

/* It is borrowed until `done`, which may free it. */
struct waveform_job {
    struct waveform_work work;
    void (*done)(struct waveform_job *job, struct waveform *waveform);
    void *context;
    STAILQ_ENTRY(waveform_job) link;
};

void waveform_submit(struct waveform *waveform, struct waveform_job *job);

/* Submits a copy of work whose result nobody waits for. */
void waveform_tell(struct waveform *waveform, const struct waveform_work *work);

/* Fails with ERROR_BUSY if too many samples are waiting to be analysed. */
int waveform_check_room(const struct waveform *waveform, struct error *err);

/* Notes the number of the client that sends now, and returns whether the last samples were theirs
 * too. */
bool waveform_note_sender(struct waveform *waveform, uint64_t sender);

const struct waveform_spec *waveform_spec_of(const struct waveform *waveform);
const struct waveform_view *waveform_view_of(const struct waveform *waveform);

#endif
