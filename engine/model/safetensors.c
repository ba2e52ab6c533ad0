#include "model/safetensors.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "support/support.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "safetensors files are little-endian, and tensors are copied as they are"
#endif

#define METADATA "__metadata__"
#define CHECKSUM "checksum"

enum {
    LENGTH_BYTES = 8,
    CHECKSUM_SIZE = sizeof "crc32:01234567"
};

static size_t bytes_of(const struct tensor *tensor)
{
    size_t bytes = tensor->is_double ? sizeof(double) : sizeof(float);
    for (size_t i = 0; i < COUNT_OF(tensor->sizes); i++)
        bytes *= larger(tensor->sizes[i], 1);
    return bytes;
}

static const char *type_of(const struct tensor *tensor)
{
    return tensor->is_double ? "F64" : "F32";
}

static json_t *shape_of(const struct tensor *tensor)
{
    json_t *shape = json_array();
    for (size_t i = 0; i < COUNT_OF(tensor->sizes) && tensor->sizes[i] > 0; i++) {
        if (json_array_append_new(shape, json_integer((json_int_t)tensor->sizes[i])) < 0) {
            json_decref(shape);
            return NULL;
        }
    }
    return shape;
}

static uLong add_text(uLong crc, const char *text)
{
    return crc32_z(crc, (const Bytef *)text, strlen(text) + 1);
}

/* Of the content and not of the file, whose order other tools change when they save it. Metadata
 * entries are combined by exclusive or, so their order does not matter. */
static void compute_checksum(const struct tensor *tensors, size_t count, json_t *metadata,
                             char checksum[CHECKSUM_SIZE])
{
    uLong crc = 0;
    for (size_t i = 0; i < count; i++)
        crc = crc32_z(crc, tensors[i].values, bytes_of(&tensors[i]));
    const char *key;
    json_t *value;
    json_object_foreach (metadata, key, value) {
        if (strcmp(key, CHECKSUM) != 0)
            crc ^= add_text(add_text(0, key), json_string_value(value));
    }
    snprintf(checksum, CHECKSUM_SIZE, "crc32:%08x", (unsigned)crc);
}

static char *write_header(const struct tensor *tensors, size_t count, json_t *metadata,
                          size_t *data_size)
{
    char checksum[CHECKSUM_SIZE];
    compute_checksum(tensors, count, metadata, checksum);
    json_t *header = json_pack("{sO}", METADATA, metadata);
    int failed = json_object_set_new(metadata, CHECKSUM, json_string(checksum));
    *data_size = 0;
    for (const struct tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        const json_int_t first = (json_int_t)*data_size;
        *data_size += bytes_of(tensor);
        failed |= json_object_set_new(header, tensor->name,
                                      json_pack("{ss so s[II]}", "dtype", type_of(tensor), "shape",
                                                shape_of(tensor), "data_offsets", first,
                                                (json_int_t)*data_size));
    }
    char *text = failed ? NULL : json_dumps(header, JSON_COMPACT);
    json_decref(header);
    return text;
}

void *safetensors_write(const struct tensor *tensors, size_t count, json_t *metadata, size_t *size,
                        struct tanhd_error *err)
{
    size_t data_size;
    char *header = write_header(tensors, count, metadata, &data_size);
    const size_t length = header ? strlen(header) : 0;
    const uint64_t padded_length = round_up(length, sizeof(double));
    *size = LENGTH_BYTES + padded_length + data_size;
    char *file = header ? malloc(*size) : NULL;
    if (file) {
        char *at = mempcpy(file, &padded_length, LENGTH_BYTES);
        memset(mempcpy(at, header, length), ' ', padded_length - length);
        at += padded_length;
        for (size_t i = 0; i < count; i++)
            at = mempcpy(at, tensors[i].values, bytes_of(&tensors[i]));
    } else {
        fail_no_memory(err);
    }
    free(header);
    return file;
}

int safetensors_open(struct safetensors *file, const void *bytes, size_t size,
                     struct tanhd_error *err)
{
    *file = (struct safetensors){0};
    uint64_t length = 0;
    if (size >= LENGTH_BYTES)
        memcpy(&length, bytes, LENGTH_BYTES);
    if (length == 0 || length > size - LENGTH_BYTES)
        return fail_with(err, TANHD_CORRUPT, "not a safetensors file, or one that is cut short");
    const char *header = (const char *)bytes + LENGTH_BYTES;
    json_error_t cause;
    file->header = json_loadb(header, length, JSON_REJECT_DUPLICATES, &cause);
    if (!file->header)
        return fail_with(err, TANHD_CORRUPT, "the model file's header is damaged at byte %d",
                         LENGTH_BYTES + cause.position);
    file->metadata = json_object_get(file->header, METADATA);
    file->data = (const unsigned char *)header + length;
    file->data_size = size - LENGTH_BYTES - length;
    const char *key;
    json_t *value;
    json_object_foreach (file->metadata, key, value) {
        if (!json_is_string(value))
            return fail_with(err, TANHD_CORRUPT, "the model file's \"%s\" is not text", key);
    }
    return 0;
}

void safetensors_close(struct safetensors *file)
{
    json_decref(file->header);
}

static int read_tensor(const struct safetensors *file, const struct tensor *tensor,
                       struct tanhd_error *err)
{
    const char *type;
    json_t *shape;
    json_int_t first, end;
    if (json_unpack(json_object_get(file->header, tensor->name), "{ss so s[II!]}", "dtype", &type,
                    "shape", &shape, "data_offsets", &first, &end) < 0)
        return fail_with(err, TANHD_CORRUPT, "the model file lacks the tensor %s", tensor->name);
    json_t *wanted = shape_of(tensor);
    if (!wanted)
        return fail_no_memory(err);
    const bool fits = json_equal(shape, wanted) && strcmp(type, type_of(tensor)) == 0;
    json_decref(wanted);
    if (!fits || first < 0 || end < first || (size_t)(end - first) != bytes_of(tensor))
        return fail_with(err, TANHD_CORRUPT, "the tensor %s does not fit the model file's layers",
                         tensor->name);
    if ((size_t)end > file->data_size)
        return fail_with(err, TANHD_CORRUPT, "the model file is cut short in the tensor %s",
                         tensor->name);
    memcpy(tensor->values, file->data + first, bytes_of(tensor));
    return 0;
}

int safetensors_read(const struct safetensors *file, const struct tensor *tensors, size_t count,
                     struct tanhd_error *err)
{
    for (size_t i = 0; i < count; i++)
        if (read_tensor(file, &tensors[i], err) < 0)
            return -1;
    if (json_object_size(file->header) != count + 1)
        return fail_with(err, TANHD_CORRUPT,
                         "the model file has tensors that its layers do not use");
    char checksum[CHECKSUM_SIZE];
    compute_checksum(tensors, count, file->metadata, checksum);
    const char *stored = json_string_value(json_object_get(file->metadata, CHECKSUM));
    if (!stored || strcmp(stored, checksum) != 0)
        return fail_with(err, TANHD_CORRUPT, "the model file fails its checksum");
    return 0;
}
