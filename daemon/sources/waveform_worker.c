#include "sources/waveform_worker.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/times.h"
#include "loop/clock.h"
#include "waveform/analyzer.h"

/* One block's spectrum is too noisy to compare by eye, so the present one is a running mean. The
 * usual one is a running mean of its logarithm, which a short burst hardly moves. */
#define PRESENT_BLOCKS 8
#define USUAL_MEMORY (30 * DAY)
#define SAVE_USUAL_EVERY HOUR

#define MOST_CAPTURE_BYTES (16 << 20) /* So that one reply holds it. */
#define CAPTURE_OVERHEAD 64

/* This is the layout of its file too. */
struct usual_spectrum {
    /* What it was measured with. A change of any makes it worthless. */
    double rate, scale, length;
    struct band carrier, envelope;

    uint64_t blocks;
    double log_density[SPECTRUM_KINDS][SPECTRUM_COLUMNS];
};

#define USUAL_KEY_SIZE offsetof(struct usual_spectrum, blocks)

/* An alarm's file that is still to get the blocks after it. */
struct open_capture {
    struct capture_key key;
    size_t blocks_left;
};

struct waveform_worker {
    struct waveform_spec spec;
    char *folder;
    struct analyzer *analyzer; /* NULL until the first samples come, like the arrays. */
    struct block_cutter cutter;
    struct waveform_work *work; /* That is being done. */

    struct spectrum present[SPECTRUM_KINDS];
    size_t present_blocks;
    int64_t newest; /* The end of the last whole block. */
    struct usual_spectrum usual;
    bool is_usual_loaded, is_usual_changed;
    int64_t saved_at; /* By the monotonic clock. */

    /* The newest blocks that have no hole between them. Block n of that run is at n % ring_size. */
    float *ring;
    size_t ring_size, run;
    bool is_run_broken; /* By the block after its last. */
    int64_t alarm_size;
    struct open_capture *captures;
    size_t capture_count, capture_capacity;
};

void waveform_work_free(struct waveform_work *work)
{
    free(work->results);
    free(work->capture.samples);
}

struct waveform_worker *waveform_worker_create(const struct waveform_settings *settings,
                                               const char *state, struct error *err)
{
    const struct waveform_spec *spec = settings->spec;
    struct waveform_worker *worker = calloc_or_error(1, sizeof *worker, err);
    if (!worker || !(worker->folder = waveform_folder(state, spec->name, err))) {
        free(worker);
        return NULL;
    }
    worker->spec = *spec;
    worker->saved_at = clock_monotonic();
    worker->alarm_size = settings->alarm_size;
    const int64_t room = settings->alarm_size < MOST_CAPTURE_BYTES
                             ? settings->alarm_size - CAPTURE_OVERHEAD
                             : MOST_CAPTURE_BYTES;
    const size_t fitting = (size_t)room / (2 * spec->length * sizeof(float));
    worker->ring_size = settings->alarm_blocks < fitting ? settings->alarm_blocks : fitting;

    worker->usual =
        (struct usual_spectrum){spec->rate, spec->scale, .length = (double)spec->length};
    for (size_t i = spec->feature_count; i-- > 0;) {
        if (spec->features[i].measure == WAVEFORM_ENVELOPE) {
            worker->usual.carrier = spec->features[i].carrier;
            worker->usual.envelope = spec->features[i].band;
        }
    }
    return worker;
}

void waveform_worker_free(struct waveform_worker *worker)
{
    if (!worker)
        return;
    analyzer_free(worker->analyzer);
    free(worker->cutter.samples);
    free(worker->captures);
    free(worker->folder);
    free(worker);
}

const struct waveform_spec *waveform_worker_spec(const struct waveform_worker *worker)
{
    return &worker->spec;
}

/* The place for the error of something that is done on the side. */
static struct error *use_disk(const struct waveform_worker *worker)
{
    worker->work->has_used_disk = true;
    return &worker->work->disk_failure;
}

/* Spectra. */

static void load_usual(struct waveform_worker *worker)
{
    struct usual_spectrum saved;
    if (!worker->is_usual_loaded && usual_spectrum_load(worker->folder, &saved, sizeof saved) &&
        memcmp((const char *)&saved, (const char *)&worker->usual, USUAL_KEY_SIZE) == 0)
        worker->usual = saved;
    worker->is_usual_loaded = true;
}

static void save_usual(struct waveform_worker *worker)
{
    if (worker->is_usual_changed)
        usual_spectrum_save(worker->folder, &worker->usual, sizeof worker->usual, use_disk(worker));
    worker->is_usual_changed = false;
    worker->saved_at = clock_monotonic();
}

static void follow_spectra(struct waveform_worker *worker, const struct spectrum *spectra)
{
    struct usual_spectrum *usual = &worker->usual;
    const double memory =
        (double)USUAL_MEMORY / (double)waveform_duration(worker->spec.rate, worker->spec.length);
    bool learns = !worker->work->is_unusual;
    for (size_t i = 0; i < SPECTRUM_COLUMNS; i++) /* A dead sensor's logarithm has no bottom. */
        learns = learns && spectra[SPECTRUM_OF_SIGNAL].density[i] > 0;
    worker->present_blocks += worker->present_blocks < PRESENT_BLOCKS;
    usual->blocks += learns;
    worker->is_usual_changed |= learns;
    for (size_t kind = 0; kind < SPECTRUM_KINDS; kind++) {
        worker->present[kind].span = spectra[kind].span;
        for (size_t i = 0; i < SPECTRUM_COLUMNS; i++) {
            double *present = &worker->present[kind].density[i];
            double *mean = &usual->log_density[kind][i];
            *present += (spectra[kind].density[i] - *present) / (double)worker->present_blocks;
            if (learns)
                *mean += (log(*present + FLT_MIN) - *mean) / fmin((double)usual->blocks, memory);
        }
    }
}

void waveform_worker_view(const struct waveform_worker *worker, struct waveform_view *view)
{
    const struct usual_spectrum *usual = &worker->usual;
    memcpy(view->name, worker->spec.name, sizeof view->name);
    memcpy(view->present, worker->present, sizeof view->present);
    view->time = worker->newest;
    view->usual_duration = waveform_duration(usual->rate, usual->blocks * worker->spec.length);
    view->carrier = usual->carrier;
    view->envelope = usual->envelope;
    for (size_t kind = 0; kind < SPECTRUM_KINDS; kind++) {
        view->usual[kind].span = worker->present[kind].span;
        for (size_t i = 0; i < SPECTRUM_COLUMNS; i++)
            view->usual[kind].density[i] = exp(usual->log_density[kind][i]);
    }
}

/* Raw blocks. A capture has no hole, so that a WAV file can hold it: one ends where its run does.
 */

static void keep_block(struct waveform_worker *worker, const struct waveform_block *block)
{
    const size_t length = worker->spec.length;
    if (!block->follows || worker->is_run_broken)
        worker->run = worker->capture_count = 0;
    if (worker->ring_size > 0)
        memcpy(worker->ring + worker->run++ % worker->ring_size * length, block->samples,
               length * sizeof(float));
    for (size_t i = worker->capture_count; i-- > 0;) {
        struct open_capture *open = &worker->captures[i];
        if (capture_append(worker->folder, open->key, block->samples, length, use_disk(worker)) ||
            --open->blocks_left == 0)
            *open = worker->captures[--worker->capture_count];
    }
}

static int copy_ring(const struct waveform_worker *worker, struct capture *capture,
                     struct error *err)
{
    const size_t length = worker->spec.length;
    const size_t blocks = worker->run < worker->ring_size ? worker->run : worker->ring_size;
    const int64_t duration = waveform_duration(worker->spec.rate, blocks * length);
    *capture =
        (struct capture){worker->spec.rate, worker->newest - duration,
                         calloc_or_error(blocks * length + 1, sizeof(float), err), blocks * length};
    for (size_t i = 0; capture->samples && i < blocks; i++)
        memcpy(capture->samples + i * length,
               worker->ring + (worker->run - blocks + i) % worker->ring_size * length,
               length * sizeof(float));
    return capture->samples ? 0 : -1;
}

static void keep_alarm(struct waveform_worker *worker, struct capture_key key)
{
    if (worker->run == 0 || worker->newest < worker->work->since)
        return;
    struct capture *capture = &worker->work->capture;
    struct error *err = use_disk(worker);
    /* Those that are still growing have been promised their room too. */
    size_t blocks = 2 * worker->ring_size;
    for (size_t i = 0; i < worker->capture_count; i++)
        blocks += worker->captures[i].blocks_left;
    const int64_t bytes = (int64_t)(blocks * worker->spec.length * sizeof(float));
    if (bytes + CAPTURE_OVERHEAD > worker->alarm_size)
        worker->capture_count = 0;
    struct open_capture *captures = array_grow(worker->captures, &worker->capture_capacity,
                                               worker->capture_count + 1, sizeof *captures);
    if (!captures) {
        error_no_memory(err);
        return;
    }
    worker->captures = captures;
    if (copy_ring(worker, capture, err) == 0 &&
        capture_create(worker->folder, key, capture->rate, capture->time, bytes, worker->alarm_size,
                       err) == 0 &&
        capture_append(worker->folder, key, capture->samples, capture->count, err) == 0)
        captures[worker->capture_count++] = (struct open_capture){key, worker->ring_size};
}

/* Blocks. */

static int take_block(void *context, const struct waveform_block *block, struct error *err)
{
    struct waveform_worker *worker = context;
    struct waveform_work *work = worker->work;
    const size_t count = worker->spec.feature_count;
    struct waveform_result *results = array_grow(work->results, &work->result_capacity,
                                                 work->result_count + count, sizeof *results);
    if (!results)
        return error_no_memory(err);
    work->results = results;

    double values[WAVEFORM_MOST_FEATURES];
    struct spectrum spectra[SPECTRUM_KINDS];
    const bool is_whole =
        analyzer_run(worker->analyzer, block->samples, values, spectra) && block->samples;
    for (size_t i = 0; i < count; i++)
        results[work->result_count++] = (struct waveform_result){block->end, values[i]};
    work->not_finite += block->samples && !is_whole;
    if (is_whole) {
        follow_spectra(worker, spectra);
        keep_block(worker, block);
        worker->newest = block->end;
    }
    worker->is_run_broken = !is_whole;
    return 0;
}

static int analyse(struct waveform_worker *worker, struct waveform_work *work, struct error *err)
{
    const struct waveform_spec *spec = &worker->spec;
    if (!worker->cutter.samples) {
        float *samples =
            calloc_or_error(spec->length * (1 + worker->ring_size), sizeof(float), err);
        if (!samples)
            return -1;
        worker->cutter = (struct block_cutter){spec, samples, take_block, .context = worker};
        worker->ring = samples + spec->length;
    }
    if (!worker->analyzer && !(worker->analyzer = analyzer_create(spec, err)))
        return -1;
    load_usual(worker);
    if (block_cutter_add(&worker->cutter, &work->parcel, err))
        return -1;
    work->hole = worker->cutter.hole;
    if (clock_monotonic() - worker->saved_at > SAVE_USUAL_EVERY)
        save_usual(worker);
    return 0;
}

void waveform_worker_run(struct waveform_worker *worker, struct waveform_work *work)
{
    worker->work = work;
    switch (work->task) {
    case WAVEFORM_ANALYSE:
        analyse(worker, work, &work->failure);
        break;
    case WAVEFORM_KEEP:
        keep_alarm(worker, work->key);
        break;
    case WAVEFORM_FETCH:
        if (work->key.alarm)
            capture_read(worker->folder, work->key, &work->capture, &work->failure);
        else
            copy_ring(worker, &work->capture, &work->failure);
        break;
    case WAVEFORM_FORGET_USUAL:
        worker->usual.blocks = worker->present_blocks = 0;
        worker->is_usual_loaded = worker->is_usual_changed = true;
        save_usual(worker);
        break;
    case WAVEFORM_SAVE_USUAL:
        save_usual(worker);
        break;
    }
}
