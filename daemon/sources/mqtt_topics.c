#include "sources/mqtt_topics.h"

#include <fnmatch.h>
#include <string.h>

#include "base/array.h"
#include "base/names.h"

static const char *const command_topics[] = {
    "*/set",
    "*/set/*",
    "*/get",
    "*/get/*",
    "*/command",
    "cmnd/*",
    "zigbee2mqtt*/bridge/*",
    "homeassistant/*/config",
    "tasmota/discovery/*",
    "esphome/discover/*",
};

static const char *const presence_topics[] = {"*/availability", "*/LWT", "*/status", "*/online"};

static bool matches_any(const char *topic, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], topic, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

bool mqtt_pass_over_command(struct mqtt_host *host, const char *topic)
{
    const struct word_list *asked_for = &host->settings->topics;
    for (size_t i = 0; i < asked_for->count; i++)
        if (strcmp(asked_for->items[i], topic) == 0)
            return false;
    if (!matches_any(topic, command_topics, ARRAY_LENGTH(command_topics)))
        return false;
    host->sink->ignore(host->sink, topic, "it looks like a command; to keep it, name it in topics");
    return true;
}

bool mqtt_take_presence(struct mqtt_host *host, const char *topic, const char *word)
{
    if (!word || !matches_any(topic, presence_topics, ARRAY_LENGTH(presence_topics)))
        return false;
    const bool is_flag = fnmatch("*/online", topic, 0) == 0;
    if (!name_equal(word, is_flag ? "false" : "offline"))
        return name_equal(word, is_flag ? "true" : "online");
    host->end_device(host->sink, topic, (size_t)(strrchr(topic, '/') - topic));
    return true;
}
