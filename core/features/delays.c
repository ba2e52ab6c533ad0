#include "features/delays.h"

#include <string.h>

#include "base/units.h"

bool derived_is_delay(const struct derived_feature *derived)
{
    return derived->less.count == 0 && derived->window.stride == 1;
}

static bool share_window(const struct derived_feature *a, const struct derived_feature *b)
{
    return derived_is_delay(a) && derived_is_delay(b) && a->window.lag == b->window.lag &&
           a->window.count == b->window.count;
}

/* Counts the delays from `first` up to `end` with the window of `like`. */
static size_t count_like(const struct derived_feature *first, const struct derived_feature *end,
                         const struct derived_feature *like)
{
    size_t count = 0;
    for (const struct derived_feature *each = first; each < end; each++)
        count += share_window(each, like);
    return count;
}

/* Beside a forecast's seasons, a delay of a day or more is no dead time. It tells why the target
 * was as it was on the days that the seasons read. */
static bool explains_season(const struct feature_spec *spec, const struct derived_feature *delay)
{
    bool has_seasons = false;
    for (size_t i = 0; i < spec->choice.derived_count; i++)
        has_seasons |= spec->choice.derived[i].less.lag * spec->step >= DAY;
    return has_seasons && delay->window.lag * spec->step >= DAY;
}

static bool opens_group(const struct feature_spec *spec, const struct derived_feature *derived)
{
    return derived_is_delay(derived) && !explains_season(spec, derived) &&
           count_like(spec->choice.derived, derived, derived) == 0;
}

/* Adds "p1 and p2 by 47m", or "the mean of feed over 30m". */
static void describe_group(const struct feature_spec *spec, const struct derived_feature *first,
                           char *text)
{
    const struct derived_feature *end = spec->choice.derived + spec->choice.derived_count;
    const bool is_mean = first->window.count > 1;
    text_append(text, DELAYS_TEXT_SIZE, "%s", is_mean ? "the mean of " : "");
    size_t left = count_like(first, end, first);
    for (const struct derived_feature *each = first; each < end; each++) {
        if (!share_window(each, first))
            continue;
        const struct channel_spec *channel = spec->sources[each->source].channel;
        text_append(text, DELAYS_TEXT_SIZE, "%s", channel->name);
        if (channel->categories.count > 0)
            text_append(text, DELAYS_TEXT_SIZE, "=%s", channel->categories.items[each->category]);
        left--;
        text_append(text, DELAYS_TEXT_SIZE, "%s", left > 1 ? ", " : left == 1 ? " and " : "");
    }
    char duration[UNITS_TEXT_SIZE];
    const int64_t delay = first->window.lag * spec->step + spec->horizon;
    if (is_mean)
        text_append(text, DELAYS_TEXT_SIZE, " over %s",
                    duration_format(first->window.count * spec->step, duration));
    if (delay > 0)
        text_append(text, DELAYS_TEXT_SIZE, " by %s", duration_format(delay, duration));
}

const char *delays_describe(const struct feature_spec *spec, char text[DELAYS_TEXT_SIZE])
{
    const struct feature_choice *choice = &spec->choice;
    size_t left = 0;
    for (size_t i = 0; i < choice->derived_count; i++)
        left += opens_group(spec, &choice->derived[i]);
    text[0] = '\0';
    if (left > 0 && spec->target_count > 1)
        text_append(text, DELAYS_TEXT_SIZE, "the targets follow ");
    else if (left > 0)
        text_append(text, DELAYS_TEXT_SIZE, "%s follows ", spec->targets[0].name);
    for (size_t i = 0; i < choice->derived_count; i++) {
        if (!opens_group(spec, &choice->derived[i]))
            continue;
        describe_group(spec, &choice->derived[i], text);
        left--;
        text_append(text, DELAYS_TEXT_SIZE, "%s", left > 1 ? ", " : left == 1 ? ", and " : "");
    }
    text[text_cut(text, strlen(text), DELAYS_TEXT_SIZE - 1)] = '\0';
    return text;
}
