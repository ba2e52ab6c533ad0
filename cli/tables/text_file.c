#include "tables/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/array.h"

#define BLOCK_SIZE 65536

#define WORKBOOK_REMEDY                                                                            \
    "this is a workbook; save the sheet as CSV in UTF-8, or convert it with "                      \
    "soffice --headless --convert-to csv FILE"

static int file_error(struct error *err)
{
    return error_set(err, ERROR_BAD_REQUEST, "%s", strerror(errno));
}

static int copy_error(struct error *err)
{
    return error_set(err, ERROR_SYSTEM, "copy it to a temporary file: %s", strerror(errno));
}

static bool has_extension(const char *path, const char *extension)
{
    const char *last = strrchr(path, '.');
    return last && strcasecmp(last + 1, extension) == 0;
}

static int check_extension(const char *path, struct error *err)
{
    static const char *const workbooks[] = {"xlsx", "xlsm", "xlsb", "ods", "numbers"};
    for (size_t i = 0; i < ARRAY_LENGTH(workbooks); i++)
        if (has_extension(path, workbooks[i]))
            return error_set(err, ERROR_BAD_REQUEST, WORKBOOK_REMEDY);
    if (has_extension(path, "parquet") || has_extension(path, "pq"))
        return error_set(err, ERROR_BAD_REQUEST,
                         "this is a Parquet file; convert it to CSV, as with "
                         "pandas.read_parquet(FILE).to_csv(\"table.csv\")");
    if (has_extension(path, "zip"))
        return error_set(err, ERROR_BAD_REQUEST, "this is a zip archive; unpack it with unzip");
    return 0;
}

/* A power cut leaves NULs in one run. Strewn among the first bytes, they show that the file is no
 * UTF-8 text. Many loggers call their text .xls, so that name counts only here. */
static int check_is_text(struct text_file *text, struct error *err)
{
    FILE *file = text_file_stream(text, err);
    if (!file)
        return -1;
    char start[64];
    const size_t size = fseek(file, 0, SEEK_SET) == 0 ? fread(start, 1, sizeof start, file) : 0;
    text_file_release(text, file);
    text->is_wav = size >= 12 && memcmp(start + 8, "WAVE", 4) == 0 && memchr(start, 0, size);
    size_t runs = 0;
    for (size_t i = 1; i < size; i++)
        runs += start[i] == '\0' && start[i - 1] != '\0';
    if (runs < 4 || text->is_wav)
        return 0;
    if (has_extension(text->path, "xls") && (unsigned char)start[0] < 0xFE)
        return error_set(err, ERROR_BAD_REQUEST, WORKBOOK_REMEDY);
    return error_set(err, ERROR_BAD_REQUEST, "this is not UTF-8 text; " TEXT_ENCODING_REMEDY);
}

/* Writes the bytes as UTF-8. Those of a character that is still incomplete move to the start, and
 * *size becomes their number. */
static int convert(iconv_t converter, char *bytes, size_t *size, FILE *to, struct error *err)
{
    char *next = bytes;
    for (int cause = E2BIG; cause == E2BIG;) {
        char block[BLOCK_SIZE];
        char *end = block;
        size_t room = sizeof block;
        cause = iconv(converter, &next, size, &end, &room) == (size_t)-1 ? errno : 0;
        if (cause == EILSEQ)
            return error_set(err, ERROR_BAD_REQUEST, "it is not text in the given --encoding");
        if (fwrite(block, 1, sizeof block - room, to) != sizeof block - room)
            return copy_error(err);
    }
    memmove(bytes, next, *size);
    return 0;
}

/* `converter` is NULL for UTF-8. */
static int copy_bytes(gzFile from, iconv_t converter, FILE *to, struct error *err)
{
    char block[BLOCK_SIZE];
    size_t held = 0;
    for (int size; (size = gzread(from, block + held, (unsigned)(sizeof block - held))) > 0;) {
        if (converter) {
            held += (size_t)size;
            if (convert(converter, block, &held, to, err) < 0)
                return -1;
        } else if (fwrite(block, 1, (size_t)size, to) != (size_t)size) {
            return copy_error(err);
        }
    }
    int code;
    gzerror(from, &code);
    if (code == Z_ERRNO)
        return file_error(err);
    if (code != Z_OK)
        return error_set(err, ERROR_BAD_REQUEST,
                         "the gzip file is damaged or cut short; zcat gives what is left of it");
    return fflush(to) == 0 ? 0 : copy_error(err);
}

static int make_copy(struct text_file *text, gzFile from, const char *encoding, struct error *err)
{
    iconv_t converter = encoding ? iconv_open("UTF-8", encoding) : NULL;
    if ((intptr_t)converter == -1)
        return error_set(err, ERROR_CONFIG,
                         "--encoding: there is no encoding \"%.80s\"; iconv --list names them",
                         encoding);
    text->copy = tmpfile();
    const int result = text->copy ? copy_bytes(from, converter, text->copy, err) : copy_error(err);
    if (result == 0)
        text->size = ftello(text->copy);
    if (converter)
        iconv_close(converter);
    return result;
}

int text_file_open(struct text_file *text, const char *path, const char *encoding,
                   struct error *err)
{
    *text = (struct text_file){.path = strdup(path)};
    if (!text->path)
        return error_no_memory(err);
    const bool is_standard_input = strcmp(path, "-") == 0;
    const int fd = is_standard_input ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return file_error(err);
    struct stat status;
    gzFile from = fstat(fd, &status) == 0 ? gzdopen(fd, "rb") : NULL;
    if (!from) {
        file_error(err);
        close(fd);
        return -1;
    }
    text->size = status.st_size;
    int result = check_extension(path, err);
    if (result == 0 &&
        (is_standard_input || !S_ISREG(status.st_mode) || encoding || !gzdirect(from)))
        result = make_copy(text, from, encoding, err);
    gzclose(from);
    return result < 0 ? -1 : check_is_text(text, err);
}

void text_file_close(struct text_file *text)
{
    if (text->copy)
        fclose(text->copy);
    free(text->path);
    *text = (struct text_file){0};
}

FILE *text_file_stream(const struct text_file *text, struct error *err)
{
    FILE *file = text->copy ? text->copy : fopen(text->path, "rbe");
    if (!file)
        file_error(err);
    return file;
}

void text_file_release(const struct text_file *text, FILE *stream)
{
    if (stream && stream != text->copy)
        fclose(stream);
}
