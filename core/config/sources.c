/* The [mqtt] and [sysfs] sections, and the channels' files. */
#include <string.h>

#include "base/array.h"
#include "base/times.h"
#include "config/sections.h"

/* A wildcard must be a whole level, and "#" the last. */
static bool is_topic_filter(const char *filter)
{
    for (const char *at = filter; (at = strpbrk(at, "+#")); at++)
        if ((at > filter && at[-1] != '/') || (at[1] && (*at == '#' || at[1] != '/')))
            return false;
    return *filter != '\0';
}

static bool is_topic_prefix(const char *prefix)
{
    struct error unused;
    return name_check(prefix, &unused) == 0 && !strpbrk(prefix, "+#") && *prefix != '$' &&
           prefix[strlen(prefix) - 1] != '/';
}

/* Returns the key at fault through *key. */
static int check_broker(const struct mqtt_settings *broker, const char **key, struct error *err)
{
    if (!broker->url.text)
        return error_set(err, ERROR_CONFIG, "it needs a url, such as mqtt://localhost");
    const char *const prefixes[][3] = {{"publish", broker->publish, "tanhd or plant/tanhd"},
                                       {"fleet", broker->fleet, "fleet or acme/pumps"}};
    for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++) {
        *key = prefixes[i][0];
        if (prefixes[i][1] && !is_topic_prefix(prefixes[i][1]))
            return error_set(err, ERROR_CONFIG,
                             "%s must be the start of a topic, such as %s: without + or #, a $ in "
                             "front or a / at the end",
                             *key, prefixes[i][2]);
    }
    *key = "topics";
    if (broker->topics.count == 0 && !broker->publish && !broker->fleet)
        return error_set(err, ERROR_CONFIG,
                         "it needs topics, such as sensors/#, or publish, or fleet");
    for (size_t i = 0; i < broker->topics.count; i++)
        if (!is_topic_filter(broker->topics.items[i]))
            return error_set(
                err, ERROR_CONFIG,
                "in the topic %.200s, + must be a whole level, and # the whole last one",
                broker->topics.items[i]);
    *key = "password_file";
    if (broker->password_file && !broker->username)
        return error_set(err, ERROR_CONFIG, "password_file needs a username");
    *key = "ca_file";
    if (broker->ca_file && !broker->url.uses_tls)
        return error_set(err, ERROR_CONFIG, "ca_file needs a url that starts with mqtts://");
    return 0;
}

/* Returns the key at fault through *key. */
static int check_format(const struct mqtt_settings *broker, const struct outline_section *section,
                        const char **key, struct error *err)
{
    static const char *const json_keys[] = {"name_field", "value_field", "quality_field",
                                            "time_field", "zone"};
    for (size_t i = 0; broker->format != PAYLOAD_JSON && i < ARRAY_LENGTH(json_keys); i++) {
        *key = json_keys[i];
        if (outline_find(section, *key))
            return error_set(
                err, ERROR_CONFIG,
                "%s is for format = json; give the topics of each format a section of their own",
                *key);
    }
    *key = "name_field";
    if (broker->name_fields.count > SETTINGS_MAX_NAME_FIELDS)
        return error_set(err, ERROR_CONFIG, "name_field may list at most %d paths",
                         SETTINGS_MAX_NAME_FIELDS);
    *key = "good_quality";
    if (broker->good_quality.count > 0 && !broker->quality_field)
        return error_set(err, ERROR_CONFIG, "good_quality needs a quality_field");
    *key = "zone";
    if (broker->zone && !broker->time_field)
        return error_set(
            err, ERROR_CONFIG,
            "zone needs a time_field; without one, messages are dated by their arrival");
    return 0;
}

static int check_place(const struct settings *settings, const char *name, struct error *err)
{
    if (settings->broker_count == SETTINGS_MAX_BROKERS)
        return error_set(err, ERROR_CONFIG, "the limit is %d [mqtt] sections",
                         SETTINGS_MAX_BROKERS);
    for (size_t i = 0; i < settings->broker_count; i++)
        if (name_equal(settings->brokers[i].name, name))
            return error_set(err, ERROR_CONFIG, "there is a section of that name already");
    return 0;
}

int brokers_add(struct settings *settings, const struct outline_section *section, struct error *err)
{
    struct mqtt_settings broker = {.name = section->name};
    const char *key = NULL;
    if (section_apply(settings, section, SECTION_MQTT, &broker, err) < 0)
        return -1;
    if (check_place(settings, section->name, err) || check_broker(&broker, &key, err) ||
        check_format(&broker, section, &key, err))
        return section_blame(section, key, err);
    broker.signature = section_signature(settings, section, err);
    settings->brokers[settings->broker_count++] = broker;
    return broker.signature ? 0 : -1;
}

int64_t settings_time_unit(const struct mqtt_settings *broker)
{
    static const int64_t units[] = {0, SECOND, MILLISECOND, MICROSECOND, 1};
    return units[broker->time_unit];
}

/* The last section of a channel has the say. */
int sysfs_add_files(struct settings *settings, struct error *err)
{
    struct settings_private *private = settings->private;
    struct sysfs_settings *sysfs = &settings->sysfs;
    sysfs->files =
        pool_array(&private->pool, private->channel_count + 1, sizeof *sysfs->files, err);
    sysfs->signature = pool_printf(&private->pool, err, "%lld %u %s", (long long)sysfs->every,
                                   sysfs->read, sysfs->root);
    for (size_t i = private->channel_count; sysfs->files && sysfs->signature && i-- > 0;) {
        const struct channel_section *channel = &private->channels[i];
        if (!channel->fields.file)
            continue;
        if (sysfs->file_count == SETTINGS_MAX_FILES) {
            error_set(err, ERROR_CONFIG, "the limit is %d channels with a file",
                      SETTINGS_MAX_FILES);
            return section_blame(channel->section, "file", err);
        }
        sysfs->files[sysfs->file_count++] =
            (struct channel_file){channel->section->name, channel->fields.file};
        sysfs->signature = pool_printf(&private->pool, err, "%s\n%s=%s", sysfs->signature,
                                       channel->section->name, channel->fields.file);
    }
    return sysfs->files && sysfs->signature ? 0 : -1;
}
