#include "sink_fixture.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/names.h"
#include "base/units.h"

/* Takes printf()'s arguments. */
#define note(sink, ...) snprintf(end_of(sink), room_in(sink), __VA_ARGS__)

static char *end_of(struct sink *sink)
{
    return strchr(((struct notes *)sink)->text, '\0');
}

static size_t room_in(const struct sink *sink)
{
    const struct notes *notes = (const struct notes *)sink;
    return sizeof notes->text - strlen(notes->text);
}

static int take(struct sink *sink, const char *channel, const struct sample *sample,
                struct error *err)
{
    char number[UNITS_TEXT_SIZE];
    if (name_check(channel, err))
        return -1;
    note(sink, "%s=%s", channel,
         sample->kind == SAMPLE_NUMBER ? number_format(sample->number, number)
         : sample->kind == SAMPLE_WORD ? sample->word
                                       : "gap");
    const double seconds = (double)(sample->time - SINK_NOW) / SECOND;
    if (fabs(seconds) > 1e-3)
        note(sink, " @%g", seconds);
    note(sink, "\n");
    return 0;
}

static void reject(struct sink *sink, const char *channel, const struct error *why)
{
    (void)channel;
    note(sink, "rejected: %s\n", why->message);
}

static void ignore(struct sink *sink, const char *channel, const char *why)
{
    (void)why;
    note(sink, "ignored %s\n", channel);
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

void notes_start(struct notes *notes)
{
    *notes = (struct notes){
        {take, reject, ignore, has_categories, ahead, SINK_NOW, SINK_NOW + 5 * MINUTE}, ""};
}
