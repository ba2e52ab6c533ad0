#include "sources/json_values.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/units.h"

#define LONGEST_NUMBER 32
#define LONGEST_UNIT 15
#define MOST_CHANNELS 10000 /* Whose unit is remembered. */

/* With a space around each. */
static const char common_units[] =
    " C F K degC degF deg V mV kV v mv A mA W mW kW MW w kw Wh kWh MWh kwh VA kVA var kvar Hz kHz "
    "MHz hz Pa hPa kPa MPa hpa bar mbar psi mmHg inHg ppm ppb lx lux Lux dB dBm dBA rpm RPM Nm N "
    "mm cm m km ft g kg t l L ml mL m2 m3 ms s min h mph kph gpm lpm pH ohm ";

static const char *skip_number(const char *text)
{
    text += strspn(text, "+-0123456789.");
    const size_t exponent = *text == 'e' || *text == 'E' ? strspn(text + 1, "+-0123456789") : 0;
    return text + (exponent ? 1 + exponent : 0);
}

/* Messages are full of codes that start with digits, such as "4f3a", "5G" and "1T02:10:00". So
 * mere letters are a unit only if they are a common one, or follow a space or a decimal point. */
static bool is_unit(const char *unit, bool is_set_off)
{
    const unsigned char first = (unsigned char)*unit;
    if (strlen(unit) > LONGEST_UNIT ||
        !(isalpha(first) || first == '%' || first == '*' || first >= 0x80) ||
        strpbrk(unit, "01456789:=,;_-+\"") || name_check(unit, &(struct error){0}))
        return false;
    const char *space = strchr(unit, ' ');
    if (space && isalnum((unsigned char)space[-1]) && strncmp(unit, "deg ", 4) != 0)
        return false;
    char word[LONGEST_UNIT + 3];
    snprintf(word, sizeof word, " %s ", unit);
    if (strstr(" am pm AM PM e E ", word))
        return false;
    return is_set_off || !isalpha(first) || strchr(unit, '/') || strstr(unit, "³") ||
           strstr(common_units, word);
}

/* Returns the unit, within `text`, or NULL. */
static const char *read_quantity(const char *text, double *number)
{
    const char *end = skip_number(text), *unit = end + strspn(end, " ");
    if (strncmp(unit, "\u00A0", strlen("\u00A0")) == 0)
        unit += strlen("\u00A0");
    const size_t length = (size_t)(end - text);
    char digits[LONGEST_NUMBER + 1];
    if (length == 0 || length > LONGEST_NUMBER)
        return NULL;
    *(char *)mempcpy(digits, text, length) = '\0';
    const bool has_point = strchr(digits, '.') != NULL;
    const bool is_code = digits[0] == '0' && length > 1 && !has_point && unit == end &&
                         isalpha((unsigned char)*unit);
    return !is_code && number_parse(digits, number) && is_unit(unit, unit > end || has_point)
               ? unit
               : NULL;
}

static void note_unit(struct mqtt_host *host, struct name_map *units, const char *channel,
                      const char *unit)
{
    const char *known = name_map_get(units, channel);
    if (known && strcmp(known, unit) != 0)
        mqtt_warn(host, MQTT_CHANGED_UNIT,
                  "%s has come in %s and then in %s. The numbers are stored as they come, so have "
                  "the sender keep to one unit",
                  channel, known, unit);
    if (known || units->count == MOST_CHANNELS)
        return;
    struct error unused;
    char *copy = strdup(unit);
    if (copy && name_map_put(units, channel, copy, &unused))
        free(copy);
}

bool json_value_read(struct mqtt_host *host, struct name_map *units, const char *channel,
                     const char *text, bool is_quoted, struct sample *sample)
{
    if (mqtt_read_text(host->sink, channel, text, is_quoted, sample))
        return true;
    const char *unit = read_quantity(text, &sample->number);
    if (unit)
        note_unit(host, units, channel, unit);
    return unit != NULL;
}
