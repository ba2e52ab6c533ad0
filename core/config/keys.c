#include "config/keys.h"

#include "base/array.h"
#include "base/times.h"

#define FIELD(type, member) .offset = offsetof(type, member), .size = sizeof(((type *)0)->member)
#define SETTING(member) FIELD(struct settings, member)
#define CHANNEL(member) FIELD(struct channel_fields, member)
#define MODEL(member) FIELD(struct model_fields, member)
#define BROKER(member) FIELD(struct mqtt_settings, member)
#define DEVICE(member) FIELD(struct modbus_fields, member)
#define WAVEFORM(member) FIELD(struct waveform_settings, member)
#define CHOICES(names) .choices = (names), .choice_count = ARRAY_LENGTH(names)
#define KEYS(table) .keys = (table), .key_count = ARRAY_LENGTH(table)

#define MANY 1e9

/* Each in the order of its enum. */
static const char *const devices[] = {"auto", "gpu", "cpu"};
static const char *const precisions[] = {"auto", "fp32"};
static const char *const stamps[] = {"end", "start"};
static const char *const drift_actions[] = {"retrain", "report"};
static const char *const switches[] = {"on", "off"};
static const char *const feature_modes[] = {"given", "auto"};
static const char *const recipes[] = {"auto", "plain"};
static const char *const time_units[] = {"auto", "s", "ms", "us", "ns"};
static const char *const payload_formats[] = {"json", "influx", "sparkplug"};
static const char *const sensor_groups[] = {"thermal", "power", "load", "fan"};

static const struct key daemon_keys[] = {
    {"state", value_path, SETTING(state), .fallback = "/var/lib/tanhd"},
    {"socket", value_path, SETTING(socket), .fallback = SETTINGS_DEFAULT_SOCKET},
    {"name", value_box_name, SETTING(name)},
};

static const struct key store_keys[] = {
    {"max_size", value_size, SETTING(max_size), .fallback = "2GB", .min = 1e6},
    {"commit_every", value_duration, SETTING(commit_every), .fallback = "5s", .min = MILLISECOND,
     .max = DAY},
    {"pack_after", value_duration_or_never, SETTING(pack_after), .fallback = "never"},
};

static const struct key training_keys[] = {
    {"device", value_choice, SETTING(device), .fallback = "auto", CHOICES(devices)},
    {"precision", value_choice, SETTING(precision), .fallback = "auto", CHOICES(precisions)},
    {"threads", value_count, SETTING(threads), .fallback = "2", .min = 1, .max = 256},
    {"gpu_share", value_share, SETTING(gpu_share), .fallback = "50%", .min = 1, .max = 100},
    {"keep_warm", value_duration, SETTING(keep_warm), .fallback = "10s"},
};

/* The defaults are in channels.c, as one depends on the model and two cannot be written. */
static const struct key channel_keys[] = {
    {"from", value_words, CHANNEL(rules.from), .is_list = true},
    {"missing", value_numbers, CHANNEL(rules.missing), .is_list = true},
    {"min", value_number, CHANNEL(rules.min)},
    {"max", value_number, CHANNEL(rules.max)},
    {"scale", value_number, CHANNEL(rules.scale)},
    {"offset", value_number, CHANNEL(rules.offset)},
    {"hold", value_duration, CHANNEL(rules.hold)},
    {"stamp", value_choice, CHANNEL(stamp), CHOICES(stamps)},
    {"categories", value_channels, CHANNEL(rules.categories), .is_list = true},
    {"keep", value_duration, CHANNEL(keep), .min = SECOND},
    {"ahead", value_duration, CHANNEL(ahead)},
    {"file", value_path, CHANNEL(file)},
    {"formula", value_formula, CHANNEL(formula), .is_list = true},
};

static const struct key model_keys[] = {
    {"inputs", value_channels, MODEL(inputs), .is_list = true},
    {"target", value_channels, MODEL(targets), .is_list = true},
    {"step", value_duration, MODEL(spec.step), .min = MICROSECOND},
    {"known", value_channels, MODEL(known), .is_list = true, .scope = KEY_WITHOUT_EQUATIONS},
    {"features", value_choice, MODEL(features), .fallback = "given", CHOICES(feature_modes),
     .scope = KEY_WITHOUT_EQUATIONS},
    {"lags", value_lags, MODEL(spec.lags), .fallback = "0", .is_list = true,
     .scope = KEY_WITHOUT_EQUATIONS},
    {"target_lags", value_lags, MODEL(spec.target_lags), .is_list = true,
     .scope = KEY_WITHOUT_EQUATIONS},
    {"summary", value_flags, MODEL(spec.summaries), .fallback = "mean", CHOICES(row_summary_names),
     .is_list = true, .scope = KEY_WITHOUT_EQUATIONS},
    {"calendar", value_flags, MODEL(spec.calendar), CHOICES(row_cycle_names), .is_list = true,
     .scope = KEY_WITHOUT_EQUATIONS},
    {"zone", value_zone, MODEL(zone), .fallback = "UTC"},
    {"horizon", value_horizon, MODEL(horizon), .fallback = "0s"},
    {"when", value_formula, MODEL(when), .is_list = true},
    {"settle", value_duration, MODEL(spec.settle), .fallback = "0s"},
    {"window", value_window, MODEL(model.window), .fallback = "20000", .min = 1, .max = MANY,
     .outdates = true},
    {"min_rows", value_count, MODEL(model.min_rows), .fallback = "30", .min = 1, .max = MANY},
    {"retrain_every", value_duration_or_never, MODEL(model.retrain_every), .fallback = "1h",
     .min = MILLISECOND},
    {"on_drift", value_choice, MODEL(model.on_drift), .fallback = "retrain",
     CHOICES(drift_actions)},
    {"correction", value_choice, MODEL(model.correction), .fallback = "on", CHOICES(switches)},
    {"fleet", value_choice, MODEL(model.fleet), .fallback = "off", CHOICES(switches)},
    {"coverage", value_share, MODEL(model.train.coverage), .fallback = "90%", .min = 1, .max = 99.9,
     .outdates = true},
    {"layers", value_text, MODEL(model.train.layers), .is_list = true, .outdates = true},
    {"recipe", value_choice, MODEL(model.train.method), .fallback = "auto", CHOICES(recipes),
     .outdates = true},
    {"members", value_count, MODEL(model.train.members), .min = 1, .max = TANHD_MAX_MEMBERS,
     .outdates = true},
    {"steps", value_count, MODEL(model.train.steps), .min = 1, .max = MANY, .outdates = true},
    {"batch", value_batch, MODEL(model.train.batch), .min = 1, .max = MANY, .outdates = true},
    {"learning_rate", value_number, MODEL(model.train.learning_rate), .min = 1e-30, .max = 1e30,
     .outdates = true},
    {"seed", value_seed, MODEL(model.train.seed), .outdates = true},
    {"equations", value_text, MODEL(model.train.equations), .is_list = true, .outdates = true,
     .scope = KEY_WITH_EQUATIONS},
    {"states", value_text, MODEL(model.train.states), .is_list = true, .outdates = true,
     .scope = KEY_WITH_EQUATIONS},
    {"parameters", value_text, MODEL(model.train.parameters), .is_list = true, .outdates = true,
     .scope = KEY_WITH_EQUATIONS},
    {"time_unit", value_time_unit, MODEL(model.train.time_unit), .fallback = "1s", .min = 1,
     .outdates = true, .scope = KEY_WITH_EQUATIONS},
    {"substeps", value_count, MODEL(model.train.substeps), .min = 1, .max = 100, .outdates = true,
     .scope = KEY_WITH_EQUATIONS},
    {"history", value_count, MODEL(history), .fallback = "50", .min = 1, .max = 500,
     .scope = KEY_WITH_EQUATIONS},
};

static const struct key monitor_keys[] = {
    {"channels", value_channels, MODEL(model.monitor.channels), .is_list = true, .outdates = true},
    {"inputs", value_channels, MODEL(inputs), .is_list = true},
    {"step", value_duration, MODEL(spec.step), .min = MICROSECOND},
    {"raise_after", value_duration, MODEL(raise_after)},
    {"clear_after", value_duration, MODEL(clear_after)},
    {"sensitivity", value_number, MODEL(model.monitor.sensitivity), .fallback = "1", .min = 0.001,
     .max = 1000},
    {"baseline", value_time_range, MODEL(model.monitor.baseline), .outdates = true},
    {"when", value_text, MODEL(when), .is_list = true},
    {"settle", value_duration, MODEL(spec.settle), .fallback = "0s"},
    {"window", value_window, MODEL(model.window), .fallback = "20000", .min = 1, .max = MANY,
     .outdates = true},
    {"min_rows", value_count, MODEL(model.min_rows), .fallback = "300", .min = 1, .max = MANY},
    {"retrain_every", value_duration_or_never, MODEL(model.retrain_every), .fallback = "1h",
     .min = MILLISECOND},
    {"seed", value_seed, MODEL(model.train.seed), .outdates = true},
};

static const struct key mqtt_keys[] = {
    {"url", value_broker, BROKER(url)},
    {"topics", value_words, BROKER(topics), .is_list = true},
    {"username", value_text, BROKER(username)},
    {"password_file", value_path, BROKER(password_file)},
    {"ca_file", value_path, BROKER(ca_file)},
    {"format", value_choice, BROKER(format), .fallback = "json", CHOICES(payload_formats)},
    {"fields", value_words, BROKER(fields), .is_list = true},
    {"name_field", value_words, BROKER(name_fields), .is_list = true},
    {"value_field", value_text, BROKER(value_field)},
    {"quality_field", value_text, BROKER(quality_field)},
    {"good_quality", value_words, BROKER(good_quality), .is_list = true},
    {"time_field", value_text, BROKER(time_field)},
    {"time_unit", value_choice, BROKER(time_unit), CHOICES(time_units)},
    {"zone", value_zone, BROKER(zone)},
    {"rebirth", value_choice, BROKER(rebirth), .fallback = "on", CHOICES(switches)},
    {"publish", value_text, BROKER(publish)},
    {"fleet", value_text, BROKER(fleet)},
};

static const struct key modbus_keys[] = {
    {"url", value_modbus_url, DEVICE(device.url)},
    {"unit", value_count, DEVICE(device.unit), .fallback = "1", .max = 255},
    {"every", value_duration, DEVICE(device.every), .fallback = "1s", .min = MILLISECOND,
     .max = DAY},
    {"order", value_choice, DEVICE(order), .fallback = "abcd", CHOICES(register_order_names)},
    {"read", value_words, DEVICE(reads), .is_list = true},
    {"write", value_words, DEVICE(writes), .is_list = true},
    {"timeout", value_duration, DEVICE(device.timeout), .fallback = "1s", .min = MILLISECOND,
     .max = MINUTE},
    {"pause", value_duration, DEVICE(device.pause), .fallback = "0s", .max = 10 * SECOND},
    {"max_gap", value_count, DEVICE(device.max_gap), .fallback = "0", .max = 2000},
};

static const struct key waveform_keys[] = {
    {"rate", value_number, WAVEFORM(rate), .min = 1, .max = 1e7},
    {"block", value_duration, WAVEFORM(block), .fallback = "1s", .min = MILLISECOND, .max = HOUR},
    {"features", value_text, WAVEFORM(features), .fallback = "rms, peak, crest, kurtosis",
     .is_list = true},
    {"scale", value_number, WAVEFORM(scale), .fallback = "1", .min = 1e-15, .max = 1e15},
    {"alarm_blocks", value_count, WAVEFORM(alarm_blocks), .fallback = "10", .max = 10000},
    {"alarm_size", value_size, WAVEFORM(alarm_size), .fallback = "50MB", .min = 1e4},
};

static const struct key sysfs_keys[] = {
    {"every", value_duration, SETTING(sysfs.every), .fallback = "1s", .min = MILLISECOND},
    {"read", value_flags, SETTING(sysfs.read), CHOICES(sensor_groups), .is_list = true},
    {"root", value_path, SETTING(sysfs.root), .fallback = "/"},
};

static const struct key http_keys[] = {
    {"listen", value_listen, SETTING(http.listen)},
    {"token_file", value_path, SETTING(http.token_file)},
};

const struct section_kind section_kinds[SECTION_KINDS] = {
    [SECTION_DAEMON] = {"daemon", KEYS(daemon_keys)},
    [SECTION_STORE] = {"store", KEYS(store_keys)},
    [SECTION_TRAINING] = {"training", KEYS(training_keys)},
    [SECTION_CHANNEL] = {"channel", KEYS(channel_keys), .is_named = true},
    [SECTION_MODEL] = {"model", KEYS(model_keys), .is_named = true},
    [SECTION_MONITOR] = {"monitor", KEYS(monitor_keys), .is_named = true},
    [SECTION_MQTT] = {"mqtt", KEYS(mqtt_keys), .is_named = true},
    [SECTION_MODBUS] = {"modbus", KEYS(modbus_keys), .is_named = true},
    [SECTION_WAVEFORM] = {"waveform", KEYS(waveform_keys), .is_named = true},
    [SECTION_SYSFS] = {"sysfs", KEYS(sysfs_keys)},
    [SECTION_HTTP] = {"http", KEYS(http_keys)},
};
