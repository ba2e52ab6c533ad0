/* The safetensors container: an 8-byte length, a JSON header, and the tensors' bytes. */
#ifndef MODEL_SAFETENSORS_H
#define MODEL_SAFETENSORS_H

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

#include <tanhd/error.h>

struct tensor {
    char name[64];
    bool is_double;  /* F64, or else F32. */
    size_t sizes[4]; /* Those past its rank are 0. */
    void *values;
};

/* Returns the file, which the caller releases with free(), or NULL. Doubles must come first, so
 * that every tensor is aligned. Adds a checksum of everything to `metadata`, an object of strings.
 */
void *safetensors_write(const struct tensor *tensors, size_t count, json_t *metadata, size_t *size,
                        struct tanhd_error *err);

struct safetensors {
    json_t *header;
    json_t *metadata; /* Part of the header. */
    const unsigned char *data;
    size_t data_size;
};

/* Borrows `bytes`. The caller releases the file with safetensors_close(), also after a failure. */
int safetensors_open(struct safetensors *file, const void *bytes, size_t size,
                     struct tanhd_error *err);
void safetensors_close(struct safetensors *file);

/* Fills in the values of exactly these tensors, in the order in which they were written, and
 * checks their shapes and the checksum. */
int safetensors_read(const struct safetensors *file, const struct tensor *tensors, size_t count,
                     struct tanhd_error *err);

#endif
