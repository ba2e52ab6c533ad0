#include "sources/sensor.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/name_map.h"
#include "base/units.h"

#define NO_TEMPERATURE (-256000) /* What a Jetson's zone shows while its hardware is off. */

/* The start of a file, up to its first newline. Empty after a failure. */
static int read_first_line(const char *path, char text[SENSOR_TEXT_SIZE], struct error *err)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    const ssize_t size = fd < 0 ? -1 : read(fd, text, SENSOR_TEXT_SIZE - 1);
    const int cause = errno;
    if (fd >= 0)
        close(fd);
    if (size < 0) {
        text[0] = '\0';
        return error_set(err, ERROR_SYSTEM, "read %s: %s", path, strerror(cause));
    }
    text[size] = '\0';
    text[strcspn(text, "\r\n")] = '\0';
    return 0;
}

/* Returns the file's first word, within `text`, or NULL. */
static const char *read_word(const char *path, char text[SENSOR_TEXT_SIZE], struct error *err)
{
    if (read_first_line(path, text, err))
        return NULL;
    char *word = text + strspn(text, " \t");
    word[strcspn(word, " \t")] = '\0';
    if (*word && name_check(word, err) == 0)
        return word;
    error_set(err, ERROR_BAD_REQUEST, "%s is empty, or holds no text", path);
    return NULL;
}

static int check_number(const char *path, const char *word, double *number, struct error *err)
{
    if (!number_parse(word, number))
        return error_set(err, ERROR_BAD_REQUEST, "%s holds \"%s\", which is not a number", path,
                         word);
    if (*number == NO_TEMPERATURE && strncmp(strrchr(path, '/'), "/temp", strlen("/temp")) == 0)
        return error_set(err, ERROR_BAD_REQUEST, "%s shows -256 °C, which means no reading", path);
    return 0;
}

static int read_number(const char *path, double *number, struct error *err)
{
    char text[SENSOR_TEXT_SIZE];
    const char *word = read_word(path, text, err);
    if (!word)
        return -1;
    return check_number(path, word, number, err);
}

/* The line is "cpu user nice system idle iowait irq softirq steal", in ticks since the start. */
static enum sensor_result read_cpu_load(struct sensor *sensor, double *load, struct error *err)
{
    char text[SENSOR_TEXT_SIZE];
    if (read_first_line(sensor->path, text, err))
        return SENSOR_FAILED;
    double busy = 0, total = 0;
    char *at = text + strcspn(text, " ");
    for (int column = 0; column < 8; column++) {
        const double ticks = (double)strtoull(at, &at, 10);
        total += ticks;
        if (column != 3 && column != 4) /* Neither idle nor iowait. */
            busy += ticks;
    }
    const bool has_moved = sensor->total > 0 && total > sensor->total;
    if (has_moved)
        *load = fmax(0, fmin(100 * (busy - sensor->busy) / (total - sensor->total), 100));
    sensor->busy = busy;
    sensor->total = total;
    return has_moved ? SENSOR_OK : SENSOR_NOT_READY;
}

/* Beside in_voltage0_raw there may be in_voltage0_scale, or else in_voltage_scale for all of its
 * type, or neither. `stem` is the length of the path without "_raw". */
static int read_iio_factor(const char *path, size_t stem, const char *suffix, double *factor,
                           struct error *err)
{
    const char *file = strrchr(path, '/') + 1;
    const char *type = file + strcspn(file, "_") + 1;
    const size_t stems[] = {stem, (size_t)(type - path) + strcspn(type, "_0123456789")};
    for (size_t i = 0; i < 2; i++) {
        char sibling[PATH_MAX];
        snprintf(sibling, sizeof sibling, "%.*s_%s", (int)stems[i], path, suffix);
        if (access(sibling, F_OK) == 0)
            return read_number(sibling, factor, err);
    }
    return 0;
}

static int read_path(const char *path, struct sample *sample, char text[SENSOR_TEXT_SIZE],
                     struct error *err)
{
    const char *word = read_word(path, text, err);
    if (!word)
        return -1;
    if (!number_parse(word, &sample->number)) {
        *sample = (struct sample){.kind = SAMPLE_WORD, .word = word};
        return 0;
    }
    const char *suffix = strrchr(path, '_');
    double offset = 0, scale = 1;
    if (check_number(path, word, &sample->number, err))
        return -1;
    if (suffix && strcmp(suffix, "_raw") == 0 &&
        (read_iio_factor(path, (size_t)(suffix - path), "offset", &offset, err) ||
         read_iio_factor(path, (size_t)(suffix - path), "scale", &scale, err)))
        return -1;
    sample->number = (sample->number + offset) * scale;
    return 0;
}

/* Devices are numbered anew at each boot, so a pattern is matched at each reading. */
static int read_file(const char *pattern, struct sample *sample, char text[SENSOR_TEXT_SIZE],
                     struct error *err)
{
    glob_t found;
    if (glob(pattern, GLOB_NOCHECK, NULL, &found) != 0)
        return error_no_memory(err);
    int result;
    if (found.gl_pathc == 1)
        result = read_path(found.gl_pathv[0], sample, text, err);
    else
        result = error_set(err, ERROR_CONFIG, "%s matches %zu files; make it match one", pattern,
                           found.gl_pathc);
    globfree(&found);
    return result;
}

enum sensor_result sensor_read(struct sensor *sensor, struct sample *sample,
                               char text[SENSOR_TEXT_SIZE], struct error *err)
{
    *sample = (struct sample){.kind = SAMPLE_NUMBER};
    if (sensor->kind == SENSOR_CPU)
        return read_cpu_load(sensor, &sample->number, err);
    if (sensor->kind == SENSOR_FILE) {
        if (read_file(sensor->path, sample, text, err))
            return SENSOR_FAILED;
    } else if (read_number(sensor->path, &sample->number, err)) {
        return SENSOR_FAILED;
    }
    double other = 1;
    if (sensor->kind == SENSOR_PRODUCT && read_number(sensor->other, &other, err))
        return SENSOR_FAILED;
    /* Dividing by 1000 gives the nearest number to 46.25, which multiplying by 0.001 does not. */
    sample->number = sample->number * other / sensor->divisor;
    if (!isfinite(sample->number)) {
        error_set(err, ERROR_BAD_REQUEST, "%s holds too large a number", sensor->path);
        return SENSOR_FAILED;
    }
    return SENSOR_OK;
}

#define HWMON "sys/{class/hwmon,bus/i2c/devices/*/hwmon}/hwmon*"
#define RAILS 3 /* Of an INA3221. Its further channels are shunt voltages and their sum. */

#define RAILS_REMEDY                                                                               \
    "JetPack 5 shows the power rails to root alone, so install the udev rule 60-tanhd.rules and "  \
    "run \"udevadm trigger -s hwmon\""

struct search {
    const char *root;
    void (*visit)(void *context, const struct sensor *sensor);
    void *context;
    struct name_map seen; /* Real paths, since sysfs has many ways to one file; and channels. */
    struct error *err;    /* The first name that could not be read. */
};

/* Called with each path that matches. */
typedef void (*finder)(struct search *search, const char *path);

__attribute__((format(printf, 2, 3))) static const char *make_path(char path[PATH_MAX],
                                                                   const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    return path;
}

static void find(struct search *search, const char *pattern, finder on_match)
{
    char path[PATH_MAX];
    glob_t found;
    if (glob(make_path(path, "%s/%s", search->root, pattern), GLOB_BRACE, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        on_match(search, found.gl_pathv[i]);
    globfree(&found);
}

static bool is_new(struct search *search, const char *key)
{
    struct error ignored;
    return !name_map_get(&search->seen, key) &&
           name_map_put(&search->seen, key, search, &ignored) == 0;
}

/* A second sensor of one name gets "-2". */
static void add_sensor(struct search *search, struct sensor *sensor, const char *group,
                       const char *name)
{
    char real[PATH_MAX];
    if (!realpath(sensor->path, real) || !is_new(search, real))
        return;
    snprintf(sensor->channel, NAME_SIZE, "board.%s.%s", group, name);
    for (int suffix = 2; !is_new(search, sensor->channel) && suffix < 1000; suffix++)
        snprintf(sensor->channel, NAME_SIZE, "board.%s.%s-%d", group, name, suffix);
    search->visit(search->context, sensor);
}

static void add_number(struct search *search, const char *path, double divisor, const char *group,
                       const char *name)
{
    struct sensor sensor = {.kind = SENSOR_NUMBER, .divisor = divisor};
    make_path(sensor.path, "%s", path);
    add_sensor(search, &sensor, group, name);
}

/* In lower case, with anything odd as "_". False if there is none. */
static bool read_label(struct search *search, const char *folder, const char *file,
                       char label[SENSOR_TEXT_SIZE])
{
    char path[PATH_MAX];
    struct error cause;
    if (read_first_line(make_path(path, "%s/%s", folder, file), label, &cause) &&
        access(path, F_OK) == 0 && search->err->code == ERROR_NONE)
        error_set(search->err, ERROR_SYSTEM, "a sensor is left out: %s%s", cause.message,
                  access(path, R_OK) == 0 ? "" : "; " RAILS_REMEDY);
    for (char *c = label; *c; c++)
        *c = (char)(isalnum((unsigned char)*c) || *c == '-' ? tolower((unsigned char)*c) : '_');
    return *label != '\0';
}

/* JetPack 5's "CPU-therm" is JetPack 6's "cpu-thermal". The PMIC's zone shows a constant. */
static void find_zone(struct search *search, const char *folder)
{
    char name[SENSOR_TEXT_SIZE], path[PATH_MAX];
    if (!read_label(search, folder, "type", name) || strncmp(name, "pmic", strlen("pmic")) == 0)
        return;
    char *suffix = strstr(name, "therm");
    if (suffix && suffix > name + 1 && strchr("-_", suffix[-1]))
        suffix[-1] = '\0';
    add_number(search, make_path(path, "%s/temp", folder), 1000, "thermal", name);
}

static void find_rails(struct search *search, const char *folder)
{
    char name[SENSOR_TEXT_SIZE], file[32], path[PATH_MAX];
    for (int rail = 1; rail <= RAILS; rail++) {
        struct sensor sensor = {.kind = SENSOR_PRODUCT, .divisor = 1e6}; /* mA times mV. */
        make_path(sensor.path, "%s/curr%d_input", folder, rail);
        make_path(sensor.other, "%s/in%d_input", folder, rail);
        snprintf(file, sizeof file, "in%d_label", rail);
        if (read_label(search, folder, file, name) && strcmp(name, "nc") != 0)
            add_sensor(search, &sensor, "power", name);
    }
    if (read_label(search, folder, "power1_label", name) ||
        read_label(search, folder, "name", name))
        add_number(search, make_path(path, "%s/power1_input", folder), 1e6, "power", name);
}

static void find_fan(struct search *search, const char *folder)
{
    char path[PATH_MAX];
    add_number(search, make_path(path, "%s/pwm1", folder), 2.55, "fan", "pwm");
    add_number(search, make_path(path, "%s/rpm", folder), 1, "fan", "rpm");
    add_number(search, make_path(path, "%s/fan1_input", folder), 1, "fan", "rpm");
}

static void find_gpu_load(struct search *search, const char *path)
{
    if (!name_map_get(&search->seen, "board.load.gpu"))
        add_number(search, path, 10, "load", "gpu");
}

static void find_cpu_load(struct search *search, const char *path)
{
    struct sensor sensor = {.kind = SENSOR_CPU};
    make_path(sensor.path, "%s", path);
    add_sensor(search, &sensor, "load", "cpu");
}

int sensor_find_all(const char *root, unsigned groups,
                    void (*visit)(void *context, const struct sensor *sensor), void *context,
                    struct error *err)
{
    struct search search = {strcmp(root, "/") == 0 ? "" : root, visit, context, {0}, err};
    err->code = ERROR_NONE;
    if (groups & SENSOR_GROUP_THERMAL)
        find(&search, "sys/class/thermal/thermal_zone*", find_zone);
    if (groups & SENSOR_GROUP_POWER)
        find(&search, HWMON, find_rails);
    if (groups & SENSOR_GROUP_FAN)
        find(&search, HWMON, find_fan);
    if (groups & SENSOR_GROUP_LOAD) {
        find(&search, "proc/stat", find_cpu_load);
        find(&search,
             "sys/{devices/{,platform/}gpu.0,devices/platform/{,bus@0/}*.gpu,"
             "class/devfreq/*.{gpu,gv11b,ga10b}/device}/load",
             find_gpu_load);
    }
    name_map_clear(&search.seen, NULL);
    return err->code == ERROR_NONE ? 0 : -1;
}
