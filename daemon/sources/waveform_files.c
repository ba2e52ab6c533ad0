#include "sources/waveform_files.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/names.h"
#include "base/times.h"

#define CAPTURE_MAGIC "tanhraw1"
#define CAPTURE_PATTERN "alarm-*.raw"
#define LARGEST_CAPTURE (64 << 20) /* No file of ours is larger. */

/* Floats follow. Like them, it is little-endian. */
struct capture_header {
    char magic[8];
    double rate;
    int64_t time;
};

static int fail(const char *action, const char *path, struct error *err)
{
    return error_set(err, ERROR_STORAGE, "%s %s: %s", action, path, strerror(errno));
}

char *waveform_folder(const char *state, const char *name, struct error *err)
{
    char key[NAME_SIZE], escaped[3 * WAVEFORM_NAME_BYTES + 1] = "", *folder;
    name_key(name, key);
    for (const unsigned char *at = (const unsigned char *)key; *at; at++)
        text_append(escaped, sizeof escaped, isalnum(*at) || strchr("-_", *at) ? "%c" : "%%%02X",
                    *at);
    if (asprintf(&folder, "%s/waveforms/%s", state, escaped) >= 0)
        return folder;
    error_no_memory(err);
    return NULL;
}

/* Opening a file in it reports any failure. */
static void make_folder(const char *folder)
{
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%.*s", (int)(strrchr(folder, '/') - folder), folder);
    mkdir(parent, 0777);
    mkdir(folder, 0777);
}

/* Writes two parts, and waits until they are on the disk. */
static int write_file(const char *path, const char *mode, const void *head, size_t head_size,
                      const void *body, size_t body_size, struct error *err)
{
    FILE *file = fopen(path, mode);
    if (!file)
        return fail("open", path, err);
    fwrite(head, 1, head_size, file);
    fwrite(body, 1, body_size, file);
    const int result =
        fflush(file) || ferror(file) || fdatasync(fileno(file)) ? fail("write", path, err) : 0;
    fclose(file);
    return result;
}

static const char *capture_path(const char *folder, struct capture_key key, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/alarm-%" PRId64 "-%" PRId64 ".raw", folder, key.alarm, key.from);
    return path;
}

/* Removes the oldest capture if they take more than `room` together. Returns whether it did. */
static bool remove_oldest(DIR *folder, int64_t room)
{
    char oldest[NAME_MAX + 1] = "";
    int64_t total = 0, oldest_time = INT64_MAX;
    rewinddir(folder);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat status;
        if (fnmatch(CAPTURE_PATTERN, entry->d_name, 0) != 0 ||
            fstatat(dirfd(folder), entry->d_name, &status, 0) != 0)
            continue;
        total += status.st_size;
        const int64_t time = status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec;
        if (time < oldest_time || (time == oldest_time && strverscmp(entry->d_name, oldest) < 0)) {
            oldest_time = time;
            snprintf(oldest, sizeof oldest, "%s", entry->d_name);
        }
    }
    return total > room && *oldest && unlinkat(dirfd(folder), oldest, 0) == 0;
}

int capture_create(const char *folder, struct capture_key key, double rate, int64_t time,
                   int64_t bytes, int64_t most_bytes, struct error *err)
{
    struct capture_header header = {.rate = rate, .time = time};
    memcpy(header.magic, CAPTURE_MAGIC, sizeof header.magic);
    make_folder(folder);
    DIR *listing = opendir(folder);
    if (!listing)
        return fail("open", folder, err);
    while (remove_oldest(listing, most_bytes - bytes - (int64_t)sizeof header))
        continue;
    char path[PATH_MAX];
    const int result =
        write_file(capture_path(folder, key, path), "we", &header, sizeof header, "", 0, err);
    fsync(dirfd(listing));
    closedir(listing);
    return result;
}

int capture_append(const char *folder, struct capture_key key, const float *samples, size_t count,
                   struct error *err)
{
    char path[PATH_MAX];
    return write_file(capture_path(folder, key, path), "ae", "", 0, samples,
                      count * sizeof *samples, err);
}

int capture_read(const char *folder, struct capture_key key, struct capture *capture,
                 struct error *err)
{
    char path[PATH_MAX];
    *capture = (struct capture){0};
    FILE *file = fopen(capture_path(folder, key, path), "re");
    if (!file)
        return errno == ENOENT ? 0 : fail("open", path, err);
    struct capture_header header;
    struct stat status;
    int result = 0;
    if (fstat(fileno(file), &status) || status.st_size > LARGEST_CAPTURE ||
        fread(&header, sizeof header, 1, file) != 1 ||
        memcmp(header.magic, CAPTURE_MAGIC, sizeof header.magic) != 0 ||
        !(header.rate >= 1 && header.rate <= INT_MAX)) {
        result = error_set(err, ERROR_STORAGE, "%s is damaged", path);
    } else {
        const size_t count = ((size_t)status.st_size - sizeof header) / sizeof(float);
        *capture = (struct capture){header.rate, header.time,
                                    calloc_or_error(count + 1, sizeof(float), err), count};
        if (!capture->samples)
            result = -1;
        else if (fread(capture->samples, sizeof(float), count, file) != count)
            result = fail("read", path, err);
    }
    fclose(file);
    return result;
}

int usual_spectrum_save(const char *folder, const void *bytes, size_t size, struct error *err)
{
    const uint32_t checksum = (uint32_t)crc32(0, bytes, (uInt)size);
    char path[PATH_MAX], temporary[PATH_MAX];
    snprintf(path, sizeof path, "%s/usual", folder);
    snprintf(temporary, sizeof temporary, "%s/usual.new", folder);
    make_folder(folder);
    if (write_file(temporary, "we", &checksum, sizeof checksum, bytes, size, err))
        return -1;
    return rename(temporary, path) ? fail("replace", path, err) : 0;
}

bool usual_spectrum_load(const char *folder, void *bytes, size_t size)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/usual", folder);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    uint32_t checksum;
    const bool is_whole = fread(&checksum, sizeof checksum, 1, file) == 1 &&
                          fread(bytes, size, 1, file) == 1 &&
                          checksum == crc32(0, bytes, (uInt)size);
    fclose(file);
    return is_whole;
}
