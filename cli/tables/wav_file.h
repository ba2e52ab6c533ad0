/* WAV files, through libsndfile. That brings a dozen codecs with it, so it is loaded only when a
 * file needs it. Samples are floats, and a file of integers has its full scale at 1. */
#ifndef TABLES_WAV_FILE_H
#define TABLES_WAV_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct wav_layout {
    int rate, channels;
    bool has_time; /* It says when its first sample was measured, in its tag ICRD. */
    int64_t time;
};

struct wav_file;

/* Each borrows a descriptor that can seek, and returns a file that the caller releases with
 * wav_close(), or NULL. The first fills in the layout. The second makes a file of floats. */
struct wav_file *wav_open(int descriptor, struct wav_layout *layout, struct error *err);
struct wav_file *wav_create(int descriptor, const struct wav_layout *layout, struct error *err);
void wav_close(struct wav_file *file); /* Accepts NULL. */

/* A frame has a sample of each channel. Reading returns how many there were, or -1. */
int64_t wav_read(struct wav_file *file, float *frames, size_t count, struct error *err);
int wav_write(struct wav_file *file, const float *frames, size_t count, struct error *err);

#endif
