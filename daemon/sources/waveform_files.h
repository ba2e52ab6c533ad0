/* One waveform's folder under STATE/waveforms: the raw samples around each alarm, and its usual
 * spectrum. These are files and not tables, so that they never push samples out of the store. Every
 * function but the first waits for the disk. */
#ifndef SOURCES_WAVEFORM_FILES_H
#define SOURCES_WAVEFORM_FILES_H

#include <stdbool.h>

#include "waveform/spec.h"

/* Returns the folder's path, which the caller frees, or NULL. */
char *waveform_folder(const char *state, const char *name, struct error *err);

/* Raw samples with no hole among them. */
struct capture {
    double rate;
    int64_t time; /* Of the first. */
    float *samples;
    size_t count;
};

/* An alarm's number begins again with a new database, so its start is needed too. */
struct capture_key {
    int64_t alarm, from;
};

/* Makes an alarm's file, with no samples. First it removes the oldest others, until `bytes` more
 * will fit in `most_bytes`. */
int capture_create(const char *folder, struct capture_key key, double rate, int64_t time,
                   int64_t bytes, int64_t most_bytes, struct error *err);
int capture_append(const char *folder, struct capture_key key, const float *samples, size_t count,
                   struct error *err);

/* The caller frees capture->samples, after a failure too. Without a file, it has none. */
int capture_read(const char *folder, struct capture_key key, struct capture *capture,
                 struct error *err);

/* The usual spectrum is saved as the bytes that it has in memory, with a checksum. The second
 * returns false, and leaves rubbish, if the file is missing or damaged. */
int usual_spectrum_save(const char *folder, const void *bytes, size_t size, struct error *err);
bool usual_spectrum_load(const char *folder, void *bytes, size_t size);

#endif
