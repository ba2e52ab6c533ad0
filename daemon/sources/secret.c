#include "sources/secret.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define LONGEST_SECRET 4096

char *secret_read(const char *path, struct error *err)
{
    char line[LONGEST_SECRET] = "";
    FILE *file = fopen(path, "re");
    const bool is_read = file && (fgets(line, sizeof line, file) || !ferror(file));
    line[strcspn(line, "\r\n")] = '\0';

    char *secret = NULL;
    if (!is_read)
        error_set(err, ERROR_CONFIG, "read %s: %s", path, strerror(errno));
    else if (!*line)
        error_set(err, ERROR_CONFIG, "%s is empty", path);
    else if (!(secret = strdup(line)))
        error_no_memory(err);
    if (file)
        fclose(file);
    return secret;
}

bool secret_equal(const char *given, const char *secret)
{
    const size_t length = strlen(given), secret_length = strlen(secret);
    size_t difference = length ^ secret_length;
    for (size_t i = 0; i < length; i++)
        difference |= (unsigned char)given[i] ^ (unsigned char)secret[i % (secret_length + 1)];
    return difference == 0;
}
