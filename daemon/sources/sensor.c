#include "sources/sensor.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/units.h"

#define NO_TEMPERATURE (-256000) /* What a Jetson's zone shows while its hardware is off. */

int sensor_read_line(const char *path, char text[SENSOR_TEXT_SIZE], struct error *err)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    const ssize_t size = fd < 0 ? -1 : read(fd, text, SENSOR_TEXT_SIZE - 1);
    if (size < 0)
        error_set(err, ERROR_SYSTEM, "read %s: %s", path, strerror(errno));
    if (fd >= 0)
        close(fd);
    text[size < 0 ? 0 : size] = '\0';
    text[strcspn(text, "\r\n")] = '\0';
    return size < 0 ? -1 : 0;
}

/* Returns the file's first word, within `text`, or NULL. */
static const char *read_word(const char *path, char text[SENSOR_TEXT_SIZE], struct error *err)
{
    if (sensor_read_line(path, text, err))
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
    return word ? check_number(path, word, number, err) : -1;
}

/* The line is "cpu user nice system idle iowait irq softirq steal", in ticks since the start. */
static int read_cpu_load(struct sensor *sensor, double *load, struct error *err)
{
    char text[SENSOR_TEXT_SIZE];
    if (sensor_read_line(sensor->path, text, err))
        return -1;
    double busy = 0, total = 0;
    char *at = text + strcspn(text, " ");
    for (int column = 0; column < 8; column++) {
        const double ticks = (double)strtoull(at, &at, 10);
        total += ticks;
        busy += column == 3 || column == 4 ? 0 : ticks;
    }
    const bool has_moved = sensor->total > 0 && total > sensor->total;
    *load =
        has_moved ? fmax(0, fmin(100 * (busy - sensor->busy) / (total - sensor->total), 100)) : 0;
    sensor->busy = busy;
    sensor->total = total;
    return has_moved;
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
    const int result = found.gl_pathc == 1
                           ? read_path(found.gl_pathv[0], sample, text, err)
                           : error_set(err, ERROR_CONFIG, "%s matches %zu files; make it match one",
                                       pattern, found.gl_pathc);
    globfree(&found);
    return result;
}

int sensor_read(struct sensor *sensor, struct sample *sample, char text[SENSOR_TEXT_SIZE],
                struct error *err)
{
    *sample = (struct sample){.kind = SAMPLE_NUMBER};
    if (sensor->kind == SENSOR_CPU)
        return read_cpu_load(sensor, &sample->number, err);
    double other = 1;
    if (sensor->kind == SENSOR_FILE ? read_file(sensor->path, sample, text, err)
                                    : read_number(sensor->path, &sample->number, err))
        return -1;
    if (sensor->kind == SENSOR_PRODUCT && read_number(sensor->other, &other, err))
        return -1;
    /* Dividing by 1000 gives the nearest number to 46.25, which multiplying by 0.001 does not. */
    sample->number = sample->number * other / sensor->divisor;
    return isfinite(sample->number)
               ? 1
               : error_set(err, ERROR_BAD_REQUEST, "%s holds too large a number", sensor->path);
}
