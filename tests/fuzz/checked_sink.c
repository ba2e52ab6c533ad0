#include "checked_sink.h"

#include <string.h>

#include <zlib.h>

#include "base/names.h"
#include "base/times.h"
#include "fuzz.h"

static void note(struct sink *sink, const void *bytes, size_t size)
{
    struct checked_sink *checked = (struct checked_sink *)sink;
    checked->checksum = crc32_z(checked->checksum, bytes, size);
}

static void note_text(struct sink *sink, const char *text)
{
    if (text)
        note(sink, text, strlen(text) + 1);
}

static int take(struct sink *sink, const char *channel, const struct sample *sample,
                struct error *err)
{
    if (name_check(channel, err))
        return -1;
    fuzz_count_accepted();
    require_sample(sample);
    REQUIRE(sample->time <= time_add(sink->latest, sink->ahead(sink, channel)));
    note_text(sink, channel);
    note(sink, &sample->time, sizeof sample->time);
    if (sample->kind == SAMPLE_NUMBER)
        note(sink, &sample->number, sizeof sample->number);
    else
        note_text(sink, sample->kind == SAMPLE_WORD ? sample->word : "");
    return 0;
}

static void reject(struct sink *sink, const char *channel, const struct error *why)
{
    require_refusal(why);
    note_text(sink, channel);
    note_text(sink, why->message);
}

static void ignore(struct sink *sink, const char *channel, const char *why)
{
    REQUIRE(*why);
    note_text(sink, channel);
    note_text(sink, why);
}

static bool has_categories(struct sink *sink, const char *channel)
{
    (void)sink;
    return name_matches("*mode", channel);
}

static int64_t ahead(struct sink *sink, const char *channel)
{
    (void)sink;
    return name_matches("*forecast", channel) ? DAY : 0;
}

struct checked_sink checked_sink_make(void)
{
    return (struct checked_sink){
        .sink = {take, reject, ignore, has_categories, ahead, FUZZ_NOW, FUZZ_NOW + HOUR}};
}
