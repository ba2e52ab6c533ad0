#include "tables/wav_file.h"

#include "base/library.h"

#if TANHD_HAS_SNDFILE

#include <sndfile.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/times.h"

/* clang-format off */
#define FUNCTIONS(X)                                                               \
    X(sf_open_fd) X(sf_close) X(sf_readf_float) X(sf_writef_float) X(sf_get_string) \
    X(sf_set_string) X(sf_error) X(sf_strerror)
/* clang-format on */

struct wav_file {
    struct {
        FUNCTIONS(LIBRARY_POINTER)
    } lib;
    SNDFILE *sound;
};

static struct wav_file *open_as(int descriptor, int mode, SF_INFO *info, struct error *err)
{
    static const char *const names[] = {FUNCTIONS(LIBRARY_NAME) NULL};
    struct wav_file *file = calloc_or_error(1, sizeof *file, err);
    if (file && library_load("libsndfile.so.1", "libsndfile1", names, &file->lib, err) == 0) {
        /* It gets a descriptor of its own, since it closes that after a failure in any case. */
        file->sound = file->lib.sf_open_fd(dup(descriptor), mode, info, SF_TRUE);
        if (file->sound)
            return file;
        error_set(err, ERROR_BAD_REQUEST, "%s", file->lib.sf_strerror(NULL));
    }
    free(file);
    return NULL;
}

struct wav_file *wav_open(int descriptor, struct wav_layout *layout, struct error *err)
{
    SF_INFO info = {0};
    lseek(descriptor, 0, SEEK_SET);
    struct wav_file *file = open_as(descriptor, SFM_READ, &info, err);
    if (!file)
        return NULL;
    *layout = (struct wav_layout){info.samplerate, .channels = info.channels};
    /* Other programs put only the day there, or a local time. */
    const char *date = file->lib.sf_get_string(file->sound, SF_STR_DATE);
    struct error unused;
    layout->has_time = date && strchr(date, 'Z') && time_parse(date, &layout->time, &unused) == 0;
    return file;
}

struct wav_file *wav_create(int descriptor, const struct wav_layout *layout, struct error *err)
{
    SF_INFO info = {.samplerate = layout->rate,
                    .channels = layout->channels,
                    .format = SF_FORMAT_WAV | SF_FORMAT_FLOAT};
    struct wav_file *file = open_as(descriptor, SFM_WRITE, &info, err);
    char time[TIME_TEXT_SIZE];
    if (file && layout->has_time)
        file->lib.sf_set_string(file->sound, SF_STR_DATE, time_format(layout->time, time));
    return file;
}

void wav_close(struct wav_file *file)
{
    if (file)
        file->lib.sf_close(file->sound);
    free(file);
}

int64_t wav_read(struct wav_file *file, float *frames, size_t count, struct error *err)
{
    const int64_t got = file->lib.sf_readf_float(file->sound, frames, (sf_count_t)count);
    if (file->lib.sf_error(file->sound))
        return error_set(err, ERROR_BAD_REQUEST, "%s", file->lib.sf_strerror(file->sound));
    return got;
}

int wav_write(struct wav_file *file, const float *frames, size_t count, struct error *err)
{
    if (file->lib.sf_writef_float(file->sound, frames, (sf_count_t)count) == (sf_count_t)count)
        return 0;
    return error_set(err, ERROR_SYSTEM, "%s", file->lib.sf_strerror(file->sound));
}

#else /* No file can be opened, so nothing calls the rest. */

#pragma GCC diagnostic ignored "-Wunused-parameter"

struct wav_file *wav_open(int descriptor, struct wav_layout *layout, struct error *err)
{
    library_refuse("WAV files", "libsndfile1-dev", err);
    return NULL;
}

struct wav_file *wav_create(int descriptor, const struct wav_layout *layout, struct error *err)
{
    return wav_open(descriptor, NULL, err);
}

void wav_close(struct wav_file *file)
{
}

int64_t wav_read(struct wav_file *file, float *frames, size_t count, struct error *err)
{
    return -1;
}

int wav_write(struct wav_file *file, const float *frames, size_t count, struct error *err)
{
    return -1;
}

#endif
