#include "tables/wav_rows.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/names.h"
#include "base/times.h"
#include "base/units.h"
#include "tables/wav_file.h"
#include "waveform/analyzer.h"
#include "waveform/blocks.h"

#define FRAMES_AT_ONCE 8192

/* One of the file's channels. */
struct track {
    struct block_cutter cutter;
    struct analyzer *analyzer;
    struct row_spool *rows;
    uint64_t blocks;
};

static int add_rows(void *context, const struct waveform_block *block, struct error *err)
{
    (void)err;
    struct track *track = context;
    const struct waveform_spec *spec = track->cutter.spec;
    double values[WAVEFORM_MOST_FEATURES];
    char time[TIME_TEXT_SIZE], number[UNITS_TEXT_SIZE];
    analyzer_run(track->analyzer, block->samples, values, NULL);
    time_format(block->end, time);
    track->blocks++;
    for (size_t i = 0; i < spec->feature_count; i++)
        row_spool_add_reading(track->rows, track->blocks, time, spec->features[i].channel,
                              isfinite(values[i]) ? number_format(values[i], number) : "NaN");
    return 0;
}

/* Without --waveform, a file of one channel may be named after its waveform. Otherwise it must have
 * a channel for each waveform that there is. */
static int choose_waveforms(const char *path, const struct table_options *options, size_t channels,
                            struct waveform_choice *choice, struct error *err)
{
    const struct waveform_list *all = &options->waveforms;
    if (options->waveform_names) {
        if (waveform_choose(all, options->waveform_names, choice, err))
            return -1;
        if (choice->count == channels)
            return 0;
        return error_set(err, ERROR_BAD_REQUEST, "it has %zu channel%s, but --waveform names %zu",
                         channels, channels == 1 ? "" : "s", choice->count);
    }
    if (all->count == 0)
        return error_set(err, ERROR_BAD_REQUEST,
                         "a WAV file needs a [waveform] section, which says what to compute of it");
    const char *base = basename(path), *dot = strrchr(base, '.');
    char stem[NAME_SIZE];
    snprintf(stem, sizeof stem, "%.*s", (int)(dot ? dot - base : NAME_MAX_BYTES), base);
    struct error unused;
    if (waveform_choose(all, stem, choice, &unused) == 0 && choice->count == channels)
        return 0;
    if (all->count != channels)
        return error_set(err, ERROR_BAD_REQUEST,
                         "say which waveform each of its channels is (it has %zu), as in "
                         "--waveform %s%s",
                         channels, all->items[0].name, channels > 1 ? ",..." : "");
    for (choice->count = 0; choice->count < channels; choice->count++)
        choice->items[choice->count] = &all->items[choice->count];
    return 0;
}

static int start_track(struct track *track, const struct waveform_spec *spec, int rate,
                       struct row_spool *rows, struct error *err)
{
    if (round(spec->rate) != rate) { /* A WAV file's is a whole number. */
        error_set(err, ERROR_BAD_REQUEST,
                  "it has %d samples a second, but [waveform %s] has rate = %.10g", rate,
                  spec->name, spec->rate);
        return -1;
    }
    float *samples = calloc_or_error(spec->length, sizeof *samples, err);
    *track = (struct track){{spec, samples, add_rows, .context = track}, .rows = rows};
    track->analyzer = samples ? analyzer_create(spec, err) : NULL;
    return track->analyzer ? 0 : -1;
}

/* Returns the number of frames, or -1. */
static int64_t read_frames(struct wav_file *file, struct track *tracks, size_t count, int64_t start,
                           struct error *err)
{
    float *frames = calloc_or_error((count + 1) * FRAMES_AT_ONCE, sizeof *frames, err);
    if (!frames)
        return -1;
    float *own = frames + count * FRAMES_AT_ONCE;
    int64_t total = 0, got;
    for (; (got = wav_read(file, frames, FRAMES_AT_ONCE, err)) > 0; total += got) {
        for (size_t t = 0; t < count; t++) {
            for (size_t i = 0; i < (size_t)got; i++)
                own[i] = frames[i * count + t];
            const int64_t passed = waveform_duration(tracks[t].cutter.spec->rate, (uint64_t)total);
            const struct parcel parcel = {own, (size_t)got, .time = time_add(start, passed)};
            block_cutter_add(&tracks[t].cutter, &parcel, err);
        }
    }
    free(frames);
    return got < 0 ? -1 : total;
}

static int describe(const struct track *tracks, size_t count, uint64_t frames, const char *dating,
                    struct wav_summary *summary, struct error *err)
{
    const struct waveform_spec *first = tracks->cutter.spec;
    char *text = summary->description, duration[UNITS_TEXT_SIZE];
    duration_format_rounded(waveform_duration(first->rate, frames), duration);
    snprintf(text, WAV_DESCRIPTION_SIZE, "a WAV file of %s at %.10g Hz, %s, as the waveform%s",
             duration, first->rate, dating, count > 1 ? "s" : "");
    for (size_t t = 0; t < count; t++) {
        if (tracks[t].blocks == 0)
            return error_set(err, ERROR_BAD_REQUEST,
                             "it lasts %s, which is less than a block of %s", duration,
                             tracks[t].cutter.spec->name);
        text_append(text, WAV_DESCRIPTION_SIZE, "%s %s", t ? "," : "", tracks[t].cutter.spec->name);
    }
    if (tracks->cutter.filled > 0)
        text_append(text, WAV_DESCRIPTION_SIZE, "; the last %zu samples fill no block",
                    tracks->cutter.filled);
    return 0;
}

int wav_rows_read(int descriptor, const char *name, const struct table_options *options,
                  struct row_spool *rows, struct wav_summary *summary, struct error *err)
{
    struct wav_layout layout;
    struct waveform_choice choice = {0};
    struct track tracks[WAVEFORM_MOST] = {0};
    int result = -1;
    struct wav_file *file = wav_open(descriptor, &layout, err);
    if (!file || choose_waveforms(name, options, (size_t)layout.channels, &choice, err))
        goto done;
    assert(choice.count > 0); /* libsndfile opens no file without a channel. */
    for (size_t t = 0; t < choice.count; t++)
        if (start_track(&tracks[t], choice.items[t], layout.rate, rows, err))
            goto done;

    const bool has_own_time = layout.has_time && !options->has_start;
    const int64_t start = has_own_time ? layout.time : options->start;
    const char *dating = options->has_start ? "dated by --start" : "with no date (give --start)";
    const int64_t frames = read_frames(file, tracks, choice.count, start, err);
    if (frames < 0 || describe(tracks, choice.count, (uint64_t)frames,
                               has_own_time ? "dated by its own tag" : dating, summary, err))
        goto done;
    const int64_t duration = waveform_duration(choice.items[0]->rate, (uint64_t)frames);
    summary->next_start = time_add(start, options->every ? options->every : duration);
    result = 0;
    if (options->every && options->every < duration)
        result = error_set(err, ERROR_BAD_REQUEST,
                           "it lasts longer than --every, the time from one WAV file to the next");
done:
    for (size_t t = 0; t < WAVEFORM_MOST; t++) {
        analyzer_free(tracks[t].analyzer);
        free(tracks[t].cutter.samples);
    }
    wav_close(file);
    return result;
}
