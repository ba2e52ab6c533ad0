/* Dates samples that come through a pipe as they are measured, with no times of their own.
 *
 * The caller holds what it has read, tells the clock of each read, and asks what to do with the
 * samples held. A *frame* is one sample of each waveform. All times are by the monotonic clock. */
#ifndef WAVEFORM_SAMPLE_CLOCK_H
#define WAVEFORM_SAMPLE_CLOCK_H

#include <stdbool.h>
#include <stdint.h>

#include "base/times.h"

/* Samples that stay later than this have had a hole before them. */
#define SAMPLE_CLOCK_LATE (200 * MILLISECOND)

/* Start with `rate` set and the rest zero. */
struct sample_clock {
    double rate;
    enum {
        SAMPLE_CLOCK_IDLE,
        SAMPLE_CLOCK_SETTLING,
        SAMPLE_CLOCK_RUNNING,
        SAMPLE_CLOCK_BEHIND,
    } state;
    int64_t origin; /* The time of the first frame held. */
    uint64_t held;
    bool follows; /* That frame comes straight after those that were sent. */

    int64_t state_since, sent_at;
    int64_t lag;                   /* Of the last read. */
    int64_t least_lag;             /* Since the state began, or the last correction. */
    int64_t gained_lag, gained_at; /* When the lag last fell markedly. */
    int64_t corrected_at;
    unsigned early_starts; /* In quick succession. */
};

enum sample_action {
    SAMPLES_HOLD,
    SAMPLES_SEND,
    SAMPLES_DROP,     /* There is a hole somewhere among them. */
    SAMPLES_TOO_FAST, /* They are not live, or not of this rate. */
};

/* Unless it is to hold them, it is about all the frames held. */
struct sample_verdict {
    enum sample_action action;
    int64_t time; /* To send: that of the first frame, and whether it follows the last sent. */
    bool follows;
    int64_t lost; /* To drop: how long the hole is, with them. */
};

void sample_clock_note(struct sample_clock *clock, uint64_t frames, int64_t now);

/* Ask after each read, and a few times a second while nothing comes. */
struct sample_verdict sample_clock_decide(struct sample_clock *clock, int64_t now, bool has_ended);

#endif
