#include "sources/secret.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define LONGEST_SECRET 4096

char *secret_read(const char *path, struct error *err)
{
    char line[LONGEST_SECRET] = "";
    char *secret = NULL;
    FILE *file = fopen(path, "re");
    if (!file || (!fgets(line, sizeof line, file) && ferror(file))) {
        error_set(err, ERROR_CONFIG, "read %s: %s", path, strerror(errno));
        goto done;
    }
    line[strcspn(line, "\r\n")] = '\0';
    if (!*line) {
        error_set(err, ERROR_CONFIG, "%s is empty", path);
        goto done;
    }
    secret = strdup(line);
    if (!secret)
        error_no_memory(err);
done:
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
