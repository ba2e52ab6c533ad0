#include "commands/write_waveform.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base64.h"
#include "base/names.h"
#include "base/units.h"
#include "commands/remote.h"
#include "protocol/json_writer.h"
#include "protocol/message.h"
#include "protocol/system_clock.h"
#include "waveform/sample_clock.h"

#define REQUEST_SAMPLES (1 << 18) /* Of all waveforms together. */
#define READ_BYTES (1 << 18)
#define MOST_HELD_BYTES (64 << 20)
#define PIPE_BYTES (1 << 20) /* Some seconds of samples, for when the daemon is slow to answer. */
#define POLL_MILLISECONDS 100

enum sample_format {
    FORMAT_S16,
    FORMAT_S32,
    FORMAT_F32,
    SAMPLE_FORMATS
};

static const char *const format_names[SAMPLE_FORMATS] = {"s16le", "s32le", "f32le"};

struct feed {
    const struct ctl *ctl;
    const struct waveform_args *args;
    enum sample_format format;
    struct waveform_choice waveforms;
    double rate;
    size_t frame_size; /* The bytes of one sample of each waveform. */
    int input;

    struct client *client; /* NULL while the daemon is away. */
    bool is_interrupted;   /* It has missed samples since the last that it got. */
    struct sample_clock clock;
    unsigned char *bytes; /* Read, and not yet sent. */
    size_t size, capacity;
    uint64_t passed, sent; /* Frames. */
    uint64_t not_finite;   /* Samples. */
    int64_t sent_at;
    struct json_writer line;
    float *samples; /* [REQUEST_SAMPLES] */
};

static size_t sample_size(enum sample_format format)
{
    return format == FORMAT_S16 ? sizeof(int16_t) : sizeof(int32_t);
}

/* Integers have their full scale at 1, as in a WAV file. */
static float decode(enum sample_format format, const unsigned char *bytes)
{
    union {
        int16_t s16;
        int32_t s32;
        float f32;
    } sample = {.s32 = 0};
    if (format == FORMAT_S16) {
        memcpy(&sample.s16, bytes, sizeof sample.s16);
        return (float)sample.s16 * 0x1p-15F;
    }
    memcpy(&sample.s32, bytes, sizeof sample.s32);
    return format == FORMAT_S32 ? (float)sample.s32 * 0x1p-31F : sample.f32;
}

static int call(struct feed *feed, const unsigned char *bytes, size_t frames, int64_t time,
                bool continues, bool is_buffered, struct error *err)
{
    struct json_writer *line = &feed->line;
    line->size = 0;
    json_writer_open(line, NULL, '{');
    json_writer_text(line, "op", "write");
    json_writer_value(line, "time", message_time(time));
    json_writer_number(line, "rate", feed->rate);
    json_writer_flag(line, "continues", continues);
    json_writer_flag(line, "buffered", is_buffered);
    json_writer_open(line, "waveforms", '{');
    for (size_t w = 0; w < feed->waveforms.count; w++) {
        const unsigned char *own = bytes + w * sample_size(feed->format);
        for (size_t i = 0; i < frames; i++) {
            feed->samples[i] = decode(feed->format, own + i * feed->frame_size);
            if (!isfinite(feed->samples[i]) && feed->not_finite++ == 0)
                ctl_remark("warning: some samples are not numbers, so their blocks are gaps; check "
                           "--format");
        }
        json_t *text = base64_to_json(feed->samples, frames * sizeof(float));
        if (!text)
            return error_no_memory(err);
        json_writer_text(line, feed->waveforms.items[w]->name, json_string_value(text));
        json_decref(text);
    }
    json_writer_close(line, "}}\n");
    if (line->failed)
        return error_no_memory(err);
    json_t *reply = NULL;
    if (client_send_line(feed->client, line->text, line->size, err) == 0)
        reply = client_reply(feed->client, err);
    json_decref(reply);
    return reply ? 0 : -1;
}

/* A live pipe outlasts a restart of the daemon. What comes meanwhile is a gap. */
static int call_live(struct feed *feed, const unsigned char *bytes, size_t frames, int64_t time,
                     bool follows, struct error *err)
{
    if (!feed->client)
        feed->client = client_try_connect(feed->ctl->socket, err);
    if (feed->client &&
        call(feed, bytes, frames, time, follows && !feed->is_interrupted, true, err) == 0) {
        if (feed->is_interrupted)
            ctl_remark("tanhd is taking samples again");
        feed->is_interrupted = false;
        feed->sent += frames;
        return 0;
    }
    if (feed->client && err->code == ERROR_BAD_REQUEST)
        return -1;
    if (!feed->is_interrupted)
        ctl_remark("warning: samples are lost until tanhd takes them again: %s", err->message);
    feed->is_interrupted = true;
    client_close(feed->client);
    feed->client = NULL;
    return 0;
}

static void discard(struct feed *feed, size_t frames)
{
    feed->size -= frames * feed->frame_size;
    feed->passed += frames;
    memmove(feed->bytes, feed->bytes + frames * feed->frame_size, feed->size);
}

static size_t frames_in_request(const struct feed *feed)
{
    return REQUEST_SAMPLES / feed->waveforms.count;
}

static int refuse_speed(const struct feed *feed, struct error *err)
{
    return error_set(err, ERROR_BAD_REQUEST,
                     "the samples come faster than rate = %.10g; check the rate, the format and "
                     "the number of channels, or for a recording give --time",
                     feed->rate);
}

static int pass_live(struct feed *feed, bool has_ended, struct error *err)
{
    const int64_t now = system_clock_monotonic(), to_wall = system_clock_wall() - now;
    const struct sample_verdict verdict = sample_clock_decide(&feed->clock, now, has_ended);
    const size_t frames = feed->size / feed->frame_size, most = frames_in_request(feed);
    char lost[UNITS_TEXT_SIZE];
    if (verdict.action == SAMPLES_TOO_FAST || feed->size > MOST_HELD_BYTES)
        return refuse_speed(feed, err);
    if (verdict.action == SAMPLES_DROP)
        ctl_remark("warning: %s of samples have not come in time, and are a gap",
                   duration_format_rounded(verdict.lost, lost));
    for (size_t done = 0; verdict.action == SAMPLES_SEND && done < frames; done += most) {
        const int64_t time = verdict.time + to_wall + waveform_duration(feed->rate, done);
        if (call_live(feed, feed->bytes + done * feed->frame_size,
                      frames - done < most ? frames - done : most, time,
                      verdict.follows || done > 0, err))
            return -1;
    }
    if (verdict.action != SAMPLES_HOLD)
        discard(feed, frames);
    return 0;
}

/* A recording that comes quickly waits for the disk, so that monitors keep up with it. */
static int pass_recorded(struct feed *feed, bool has_ended, struct error *err)
{
    const int64_t now = system_clock_monotonic();
    const size_t most = frames_in_request(feed);
    const bool is_due = has_ended || now - feed->sent_at > SECOND;
    for (size_t frames; (frames = feed->size / feed->frame_size) >= (is_due ? 1 : most);) {
        frames = frames < most ? frames : most;
        const int64_t time =
            time_add(feed->args->time, waveform_duration(feed->rate, feed->passed));
        if (call(feed, feed->bytes, frames, time, false, frames < most, err))
            return -1;
        discard(feed, frames);
        feed->sent += frames;
        feed->sent_at = now;
    }
    return 0;
}

/* Waits a moment for more. Returns 1 at the end of the input. */
static int read_more(struct feed *feed, struct error *err)
{
    unsigned char *bytes = array_grow(feed->bytes, &feed->capacity, feed->size + READ_BYTES, 1);
    if (!bytes)
        return error_no_memory(err);
    feed->bytes = bytes;
    if (poll(&(struct pollfd){feed->input, .events = POLLIN}, 1, POLL_MILLISECONDS) <= 0)
        return 0;
    const ssize_t got = read(feed->input, bytes + feed->size, READ_BYTES);
    if (got < 0)
        return error_set(err, ERROR_SYSTEM, "read %s: %s", feed->args->path, strerror(errno));
    const size_t before = feed->size / feed->frame_size;
    feed->size += (size_t)got;
    /* A header would pass for samples, and put each axis in the place of another. */
    if (feed->passed == 0 && feed->size >= 4 && memcmp(bytes, "RIFF", 4) == 0)
        return error_set(err, ERROR_BAD_REQUEST,
                         "this is a WAV file; give arecord -t raw, or use tanhctl import");
    if (got > 0)
        sample_clock_note(&feed->clock, feed->size / feed->frame_size - before,
                          system_clock_monotonic());
    return got == 0;
}

static int pass_all(struct feed *feed, struct error *err)
{
    for (int has_ended = 0; !has_ended;) {
        has_ended = read_more(feed, err);
        if (has_ended < 0 || (feed->args->has_time ? pass_recorded(feed, has_ended, err)
                                                   : pass_live(feed, has_ended, err)))
            return -1;
    }
    if (feed->size > 0)
        ctl_remark("warning: the input ends within a sample; check --format and the number of "
                   "waveforms");
    if (feed->passed == 0)
        return error_set(err, ERROR_BAD_REQUEST, "no samples have come");
    /* An empty write is answered once all before it is on the disk. */
    json_t *reply = remote_call(feed->ctl, json_pack("{ss s{}}", "op", "write", "values"), err);
    json_decref(reply);
    return reply ? 0 : -1;
}

static int prepare(struct feed *feed, struct waveform_list *known, struct error *err)
{
    const char *path = feed->args->path;
    feed->client = client_connect(feed->ctl->socket, err);
    if (!feed->client || remote_waveforms(feed->client, known, err) ||
        waveform_choose(known, feed->args->names, &feed->waveforms, err))
        return -1;
    const struct waveform_spec *const *chosen = feed->waveforms.items;
    for (size_t w = 1; w < feed->waveforms.count; w++)
        if (chosen[w]->rate != chosen[0]->rate)
            return error_set(err, ERROR_CONFIG,
                             "%s and %s differ in rate, so one pipe cannot "
                             "carry both",
                             chosen[0]->name, chosen[w]->name);
    feed->rate = feed->clock.rate = chosen[0]->rate;
    feed->frame_size = feed->waveforms.count * sample_size(feed->format);
    feed->sent_at = system_clock_monotonic();
    feed->input = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (feed->input < 0)
        return error_set(err, ERROR_BAD_REQUEST, "%s: %s", path, strerror(errno));
    fcntl(feed->input, F_SETPIPE_SZ, PIPE_BYTES);
    feed->samples = calloc_or_error(REQUEST_SAMPLES, sizeof *feed->samples, err);
    return feed->samples ? 0 : -1;
}

static void show_sent(json_t *result)
{
    ctl_say("Sent %lld samples of each waveform.", field_integer(result, "sent"));
}

int write_waveform(const struct ctl *ctl, const struct waveform_args *args)
{
    struct feed feed = {ctl, args, .input = -1};
    while (feed.format < SAMPLE_FORMATS && !name_equal(args->format, format_names[feed.format]))
        feed.format++;
    if (feed.format == SAMPLE_FORMATS)
        return ctl_usage(ctl, "--waveform needs --format s16le, s32le or f32le");
    struct waveform_list known = {0};
    struct error err;
    const bool has_failed = prepare(&feed, &known, &err) || pass_all(&feed, &err);
    if (feed.input >= 0)
        close(feed.input);
    client_close(feed.client);
    free(known.items);
    free(feed.samples);
    free(feed.bytes);
    free(feed.line.text);
    if (has_failed)
        return ctl_fail(ctl, &err);
    return remote_show(ctl, json_pack("{sb sI}", "ok", true, "sent", (json_int_t)feed.sent),
                       show_sent);
}
