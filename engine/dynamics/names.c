#include "dynamics/names.h"

#include <ctype.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *const dynamics_list_names[TEXTS] = {"states", "inputs", "targets", "parameters",
                                                "equations"};

size_t word_length(const char *text)
{
    size_t length = 0;
    for (const unsigned char *c = (const unsigned char *)text;
         isalnum(*c) || *c == '_' || *c >= 0x80; c++)
        length++;
    return length;
}

/* Channels may be called "tank.level" or "S1(CO)", so names are matched and not tokenised. */
int find_name(const struct dynamics *dynamics, int count, const char *text)
{
    int found = -1;
    size_t best = 0;
    for (int slot = 0; slot < count; slot++) {
        const char *name = slot_name(dynamics, slot);
        const size_t length = strlen(name);
        if (strncasecmp(text, name, length) != 0 || word_length(text + length - 1) > 1)
            continue;
        const size_t fit = 2 * length + (strncmp(text, name, length) == 0);
        found = fit > best ? slot : found;
        best = fit > best ? fit : best;
    }
    return found;
}

double read_decimal(const char *text, char **end)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* This one is never allocated. */
    const double number = strtod_l(text, end, plain);
    freelocale(plain);
    return number;
}
