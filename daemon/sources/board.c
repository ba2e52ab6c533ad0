#include "sources/board.h"

#include <ctype.h>
#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/name_map.h"

#define HWMON "sys/{class/hwmon,bus/i2c/devices/*/hwmon}/hwmon*"
#define RAILS 3 /* Of an INA3221. Its further channels are shunt voltages and their sum. */

struct search {
    const char *root;
    void (*visit)(void *context, const struct sensor *sensor);
    void *context;
    struct name_map seen; /* Real paths, since sysfs has many ways to one file; and channels. */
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
static void offer(struct search *search, struct sensor *sensor, const char *group, const char *name)
{
    char real[PATH_MAX];
    if (!realpath(sensor->path, real) || !is_new(search, real))
        return;
    snprintf(sensor->channel, NAME_SIZE, "board.%s.%s", group, name);
    for (int twin = 2; !is_new(search, sensor->channel) && twin < 1000; twin++)
        snprintf(sensor->channel, NAME_SIZE, "board.%s.%s-%d", group, name, twin);
    search->visit(search->context, sensor);
}

static void offer_number(struct search *search, const char *path, double divisor, const char *group,
                         const char *name)
{
    struct sensor sensor = {.kind = SENSOR_NUMBER, .divisor = divisor};
    make_path(sensor.path, "%s", path);
    offer(search, &sensor, group, name);
}

/* In lower case, with anything odd as "_". False if there is none. */
static bool read_label(const char *folder, const char *file, char label[SENSOR_TEXT_SIZE])
{
    char path[PATH_MAX];
    struct error ignored;
    sensor_read_line(make_path(path, "%s/%s", folder, file), label, &ignored);
    for (char *c = label; *c; c++)
        *c = (char)(isalnum((unsigned char)*c) || *c == '-' ? tolower((unsigned char)*c) : '_');
    return *label != '\0';
}

/* JetPack 5's "CPU-therm" is JetPack 6's "cpu-thermal". The PMIC's zone shows a constant. */
static void find_zone(struct search *search, const char *folder)
{
    char name[SENSOR_TEXT_SIZE], path[PATH_MAX];
    if (!read_label(folder, "type", name) || strncmp(name, "pmic", strlen("pmic")) == 0)
        return;
    char *suffix = strstr(name, "therm");
    if (suffix && suffix > name + 1 && strchr("-_", suffix[-1]))
        suffix[-1] = '\0';
    offer_number(search, make_path(path, "%s/temp", folder), 1000, "thermal", name);
}

static void find_rails(struct search *search, const char *folder)
{
    char name[SENSOR_TEXT_SIZE], file[32], path[PATH_MAX];
    for (int rail = 1; rail <= RAILS; rail++) {
        struct sensor sensor = {.kind = SENSOR_PRODUCT, .divisor = 1e6}; /* mA times mV. */
        make_path(sensor.path, "%s/curr%d_input", folder, rail);
        make_path(sensor.other, "%s/in%d_input", folder, rail);
        snprintf(file, sizeof file, "in%d_label", rail);
        if (read_label(folder, file, name) && strcmp(name, "nc") != 0)
            offer(search, &sensor, "power", name);
    }
    if (read_label(folder, "power1_label", name) || read_label(folder, "name", name))
        offer_number(search, make_path(path, "%s/power1_input", folder), 1e6, "power", name);
}

static void find_fan(struct search *search, const char *folder)
{
    char path[PATH_MAX];
    offer_number(search, make_path(path, "%s/pwm1", folder), 2.55, "fan", "pwm");
    offer_number(search, make_path(path, "%s/rpm", folder), 1, "fan", "rpm");
    offer_number(search, make_path(path, "%s/fan1_input", folder), 1, "fan", "rpm");
}

static void find_gpu_load(struct search *search, const char *path)
{
    if (!name_map_get(&search->seen, "board.load.gpu"))
        offer_number(search, path, 10, "load", "gpu");
}

static void find_cpu_load(struct search *search, const char *path)
{
    struct sensor sensor = {.kind = SENSOR_CPU};
    make_path(sensor.path, "%s", path);
    offer(search, &sensor, "load", "cpu");
}

void board_find_sensors(const char *root, unsigned groups,
                        void (*visit)(void *context, const struct sensor *sensor), void *context)
{
    struct search search = {strcmp(root, "/") == 0 ? "" : root, visit, context, {0}};
    if (groups & BOARD_THERMAL)
        find(&search, "sys/class/thermal/thermal_zone*", find_zone);
    if (groups & BOARD_POWER)
        find(&search, HWMON, find_rails);
    if (groups & BOARD_FAN)
        find(&search, HWMON, find_fan);
    if (groups & BOARD_LOAD) {
        find(&search, "proc/stat", find_cpu_load);
        find(&search,
             "sys/{devices/{,platform/}gpu.0,devices/platform/{,bus@0/}*.gpu,"
             "class/devfreq/*.{gpu,gv11b,ga10b}/device}/load",
             find_gpu_load);
    }
    name_map_clear(&search.seen, NULL);
}
