#include "base/base64.h"

#include <stdlib.h>

#include <b64/cdecode.h>
#include <b64/cencode.h>

json_t *base64_to_json(const void *bytes, size_t size)
{
    char *text = malloc(2 * size + 8);
    if (!text)
        return NULL;
    base64_encodestate state;
    base64_init_encodestate(&state);
    int length = base64_encode_block(bytes, (int)size, text, &state);
    length += base64_encode_blockend(text + length, &state);

    /* libb64 breaks its output into lines, which strict decoders refuse. */
    size_t kept = 0;
    for (int i = 0; i < length; i++) {
        if (text[i] != '\n')
            text[kept++] = text[i];
    }
    json_t *string = json_stringn_nocheck(text, kept);
    free(text);
    return string;
}

void *base64_from_json(const json_t *base64, size_t *size)
{
    const size_t length = json_string_length(base64);
    char *bytes = json_is_string(base64) ? calloc(length + 1, 1) : NULL;
    if (!bytes)
        return NULL;
    base64_decodestate state;
    base64_init_decodestate(&state);
    *size = (size_t)base64_decode_block(json_string_value(base64), (int)length, bytes, &state);
    return bytes;
}
