#include "base/names.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static bool is_continuation(unsigned char byte)
{
    return (byte & 0xC0) == 0x80;
}

/* The length of the well-formed character at `bytes`, or 0. */
static size_t character_length(const unsigned char *bytes, size_t available)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (bytes[0] < 0x80)
        return 1;
    const size_t length = bytes[0] >= 0xF0 ? 4 : bytes[0] >= 0xE0 ? 3 : 2;
    if (bytes[0] < 0xC0 || bytes[0] > 0xF4 || length > available)
        return 0;
    uint32_t code = bytes[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if (!is_continuation(bytes[i]))
            return 0;
        code = code << 6 | (bytes[i] & 0x3FU);
    }
    const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
    return code >= smallest[length] && code <= 0x10FFFF && !is_surrogate ? length : 0;
}

bool text_is_utf8(const char *text, size_t length)
{
    for (size_t at = 0; at < length;) {
        const size_t step = character_length((const unsigned char *)text + at, length - at);
        if (step == 0)
            return false;
        at += step;
    }
    return true;
}

size_t text_cut(const char *text, size_t length, size_t most)
{
    length = length < most ? length : most;
    while (!text_is_utf8(text, length))
        length--;
    return length;
}

char *make_printable(char *text)
{
    for (unsigned char *c = (unsigned char *)text; *c; c++) {
        if (c[0] < 0x20 || c[0] == 0x7f)
            c[0] = '?';
        else if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] <= 0x9f) /* U+0080 to U+009F */
            c[0] = c[1] = '?';
    }
    return text;
}

static const char *skip_spaces(const char *text)
{
    while (*text == ' ')
        text++;
    return text;
}

void text_append(char *text, size_t size, const char *format, ...)
{
    const size_t used = strlen(text);
    va_list args;
    va_start(args, format);
    vsnprintf(text + used, size - used, format, args);
    va_end(args);
}

int name_check(const char *name, struct error *err)
{
    const size_t length = strlen(name);
    if (length > NAME_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "a name has %zu bytes; the limit is %d", length,
                         NAME_MAX_BYTES);
    if (!text_is_utf8(name, length))
        return error_set(err, ERROR_BAD_REQUEST, "a name is not UTF-8 text");
    for (int i = 0; name[i]; i++)
        if ((unsigned char)name[i] < ' ' || name[i] == 0x7F)
            return error_set(err, ERROR_BAD_REQUEST,
                             "a name has a control character after \"%.*s\"", i, name);
    if (!*skip_spaces(name))
        return error_set(err, ERROR_BAD_REQUEST, "a name is empty");
    return 0;
}

/* The next byte of a name's key, or 0 at its end. Leading spaces must have been skipped. */
static unsigned char next_key_byte(const char **name)
{
    const unsigned char byte = (unsigned char)**name;
    if (byte == ' ') {
        *name = skip_spaces(*name);
        return **name ? ' ' : 0;
    }
    if (byte)
        ++*name;
    return byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte;
}

size_t name_key(const char *name, char key[NAME_SIZE])
{
    name = skip_spaces(name);
    size_t length = 0;
    for (unsigned char byte; length < NAME_MAX_BYTES && (byte = next_key_byte(&name));)
        key[length++] = (char)byte;
    key[length] = '\0';
    return length;
}

int name_compare(const char *a, const char *b)
{
    a = skip_spaces(a);
    b = skip_spaces(b);
    for (;;) {
        const int left = next_key_byte(&a);
        const int right = next_key_byte(&b);
        if (left != right || left == 0)
            return left - right;
    }
}

bool name_equal(const char *a, const char *b)
{
    return name_compare(a, b) == 0;
}

bool name_is_pattern(const char *text)
{
    return strpbrk(text, "*?") != NULL;
}

static const char *skip_character(const char *text)
{
    do
        text++;
    while (is_continuation((unsigned char)*text));
    return text;
}

/* Not fnmatch(), which gives brackets a meaning: names such as "Flow [l/s]" are common. */
bool name_matches(const char *pattern, const char *name)
{
    char pattern_key[NAME_SIZE], whole_key[NAME_SIZE];
    name_key(pattern, pattern_key);
    name_key(name, whole_key);
    pattern = pattern_key;

    const char *key = whole_key;
    const char *after_star = NULL;
    const char *retry = NULL;
    while (*key) {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = key;
        } else if (*pattern == '?' || *pattern == *key) {
            key = *pattern++ == '?' ? skip_character(key) : key + 1;
        } else if (after_star) {
            pattern = after_star;
            key = retry = skip_character(retry);
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* The fewest insertions, deletions, replacements and swaps of neighbours that turn a into b: the
 * restricted Damerau-Levenshtein distance. Only the last three rows of its table are kept. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t rows[3][NAME_SIZE] = {{0}};
    for (size_t j = 0; j <= b_length; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3];
        const size_t *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            const size_t replaced = above[j - 1] + (a[i - 1] != b[j - 1]);
            row[j] = smaller(replaced, smaller(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = smaller(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

/* A candidate is close with one edit for every three bytes, or if one name holds the other. */
void nearest_name_offer(struct nearest_name *nearest, const char *candidate)
{
    char wanted[NAME_SIZE];
    char key[NAME_SIZE];
    const size_t wanted_length = name_key(nearest->wanted, wanted);
    const size_t length = name_key(candidate, key);
    const size_t distance = edit_distance(wanted, wanted_length, key, length);

    const bool is_typo = distance <= (wanted_length + 2) / 3;
    const bool is_part =
        smaller(wanted_length, length) >= 3 && (strstr(key, wanted) || strstr(wanted, key));
    if ((is_typo || is_part) && (!nearest->best || distance < nearest->distance)) {
        nearest->best = candidate;
        nearest->distance = distance;
    }
}

int nearest_name_suggest(const struct nearest_name *nearest, struct error *err)
{
    if (nearest->best)
        text_append(err->message, sizeof err->message, "; did you mean \"%s\"?", nearest->best);
    return -1;
}
