/* Bytes as a JSON string in base64, and back. */
#ifndef BASE_BASE64_H
#define BASE_BASE64_H

#include <stddef.h>

#include <jansson.h>

json_t *base64_to_json(const void *bytes, size_t size); /* A new reference, or NULL. */

/* Gives memory that the caller frees, with a 0 behind the bytes. NULL if that is no string. */
void *base64_from_json(const json_t *base64, size_t *size);

#endif
