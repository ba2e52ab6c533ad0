#include "tables/words.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/fields.h"
#include "base/names.h"
#include "base/times.h"

#define KEY_SIZE 48
#define LONGEST_UNIT 15

/* Writes the letters and digits, in lower case, and returns how many. A key that is cut short is
 * still longer than any word in the lists. */
static size_t make_key(const char *text, char key[KEY_SIZE])
{
    size_t length = 0;
    for (; *text && length < KEY_SIZE - 1; text++)
        if (isalnum((unsigned char)*text) || (unsigned char)*text >= 0x80)
            key[length++] = (char)tolower((unsigned char)*text);
    key[length] = '\0';
    return length;
}

/* The length of the first of `words` that is the text or, with `may_go_on`, starts it; or 0. */
static size_t match(const char *text, size_t length, const char *words, bool may_go_on)
{
    while (*words) {
        const size_t size = (size_t)(strchrnul(words, ' ') - words);
        if ((size == length || (may_go_on && size < length)) && (*text | ' ') == (*words | ' ') &&
            strncasecmp(text, words, size) == 0)
            return size;
        words += size + (words[size] == ' ');
    }
    return 0;
}

bool word_is_among(const char *text, const char *words)
{
    char key[KEY_SIZE];
    const size_t length = make_key(text, key);
    return match(key, length, words, false) > 0;
}

bool word_starts_with(const char *text, const char *words)
{
    char key[KEY_SIZE];
    const size_t length = make_key(text, key);
    return match(key, length, words, true) > 0;
}

/* Moves *text to its next run of letters, and returns their number, or 0 at the end. A capital
 * after a small letter starts a word, as in "eventTime". */
static size_t next_word(const char **text)
{
    while (**text && !isalpha((unsigned char)**text))
        ++*text;
    const unsigned char *word = (const unsigned char *)*text;
    size_t length = *word != '\0';
    while (length && isalpha(word[length]) && !(islower(word[length - 1]) && isupper(word[length])))
        length++;
    return length;
}

bool header_is_time(const char *name)
{
    if (name_equal(name, "t") || word_is_among(name, "createdat receivedat lastseen lastupdated"))
        return true;
    for (size_t length; (length = next_word(&name)); name += length)
        if (match(name, length,
                  "time timestamp date datetime ts epoch unixtime utc unix stamp datum zeit "
                  "zeitstempel fecha",
                  false))
            return true;
    return false;
}

int64_t header_time_unit(const char *name)
{
    static const struct {
        int64_t unit;
        const char *words;
    } units[] = {
        {1, "ns nsec nanos nanosecond nanoseconds"},
        {MICROSECOND, "us usec micros microsecond microseconds"},
        {MILLISECOND, "ms msec millis millisec millisecond milliseconds"},
        {SECOND, "s sec secs second seconds"},
        {MINUTE, "min mins minute minutes"},
        {HOUR, "h hr hrs hour hours"},
        {DAY, "d days"},
    };
    if (strstr(name, "\u00B5s") || strstr(name, "\u03BCs"))
        return MICROSECOND;
    int64_t unit = 0;
    for (size_t length; (length = next_word(&name)); name += length)
        for (size_t i = 0; i < ARRAY_LENGTH(units); i++)
            if (match(name, length, units[i].words, false))
                unit = units[i].unit;
    return unit;
}

bool header_is_zone(const char *name)
{
    return word_is_among(name, "timezone tz tzcd zeitzone utcoffset");
}

static enum header_source source_of_key(const char *key, size_t length)
{
    static const char labels[] = "id ids name no nr num number key path code label eui tag";
    static const char things[] = "device dev entity series tag tags node mote station stations "
                                 "host site asset equipment logger gateway mac topic "
                                 "statistic gerät messstelle";
    static const char readings[] =
        "sensor meter channel signal probe instrument machine turbine inverter metric measurement "
        "variable var parameter param field item point datapoint object source location room "
        "path identifier address friendly pen kanal zähler capteur";
    if (match(key, length, "id name serial serialno serialnumber", false))
        return SOURCE_PERHAPS;
    for (size_t stem = length; stem > 0; stem--) {
        const bool is_labelled = match(key + stem, length - stem, labels, false) > 0;
        if (stem < length && !is_labelled)
            continue;
        if (match(key, stem, things, false))
            return SOURCE_SURELY;
        if (match(key, stem, readings, false))
            return is_labelled ? SOURCE_SURELY : SOURCE_IF_TEXT;
    }
    return SOURCE_NOT;
}

enum header_source header_source(const char *name)
{
    char key[KEY_SIZE];
    const enum header_source whole = source_of_key(key, make_key(name, key));
    const char *dot = strrchr(name, '.');
    if (whole != SOURCE_NOT || !dot)
        return whole;
    /* "tags.host" names a source, but "Recipe.Name" does not. */
    if (strncasecmp(name, "tags.", strlen("tags.")) == 0)
        return SOURCE_IF_TEXT;
    return source_of_key(key, make_key(dot, key)) == SOURCE_SURELY ? SOURCE_SURELY : SOURCE_NOT;
}

bool header_is_value(const char *name)
{
    /* A capital V is a voltage. */
    return strcmp(name, "v") == 0 ||
           word_is_among(name, "value val state reading varvalue tagvalue realvalue numericvalue "
                               "wert messwert valeur valor valore");
}

bool header_is_bookkeeping(const char *name)
{
    return header_source(name) == SOURCE_SURELY || strncmp(name, "ww", 2) == 0 ||
           word_starts_with(name, "timestamp lastchanged lastupdated lastreported") ||
           word_is_among(name, "id index row rowid seq sequence time timems ts epoch unixtime "
                               "vvalue svalue qualitydetail opcquality questionable substituted "
                               "annotated flags marker stateid metadataid attributesid oldstateid");
}

bool word_is_unit(const char *text)
{
    const size_t length = strlen(text);
    if (length <= 8 && (strpbrk(text, "/%") || strstr(text, "\u00B0")))
        return true;
    return match(
               text, length,
               "s ms h m mm cm kg g l c f *c *f k deg degc degf pa kpa hpa bar mbar psi v mv a ma "
               "w kw mw wh kwh hz rpm ppm ppb lux lx db dbm",
               false) > 0;
}

bool word_is_status(const char *text)
{
    if (*text == '<' || *text == '>' || *text == '*' || *text == '#' || strstr(text, "1.#"))
        return true;
    return word_is_among(text, "err error fail failed fault invalid over under ovf ol open "
                               "burnout offline timeout shutdown configure nodata noresult "
                               "novalue noreading nosample calibrating") ||
           word_starts_with(text, "bad iotimeout ptcreated commfail commerr calcfailed intfshut "
                                  "scanoff notconnect arcoffline overrange underrange outofserv "
                                  "outofrange sensorerr sensorfail");
}

/* Within a unit, digits are powers or chemistry (m3/h, mmH2O), and a space follows only a sign
 * (% RH). So codes, addresses and sentences that start with a number are no quantities. */
static bool could_be_unit(const char *unit)
{
    const size_t length = strlen(unit);
    const unsigned char first = (unsigned char)*unit;
    if (length > LONGEST_UNIT || !(isalpha(first) || first == '%' || first == '*' || first >= 0x80))
        return false;
    if (strpbrk(unit, "01456789:=,;|\t\n\"_-") || first == 'x' || !text_is_utf8(unit, length) ||
        match(unit, length, "e st nd rd th am pm", false))
        return false;
    const char *space = strchr(unit, ' ');
    return !space || !isalnum((unsigned char)space[-1]) || strncmp(unit, "deg ", 4) == 0;
}

const char *quantity_split(const char *text, char number[QUANTITY_SIZE])
{
    const char *end = text + (strncmp(text, "\u2212", 3) == 0 ? 3 : 0);
    end += strspn(end, "0123456789+-.,' ");
    if (end == text)
        return NULL;
    if ((*end == 'e' || *end == 'E') && strspn(end + 1, "+-0123456789") > 0)
        end += 1 + strspn(end + 1, "+-0123456789 ");
    const char *unit = end;
    if (strncmp(unit, "\u00A0", 2) == 0)
        unit += 2;
    else if (strncmp(unit, "\u202F", 3) == 0)
        unit += 3;
    while (end > text && end[-1] == ' ')
        end--;
    if (end - text >= QUANTITY_SIZE || !could_be_unit(unit))
        return NULL;
    *(char *)mempcpy(number, text, (size_t)(end - text)) = '\0';
    unsigned marks;
    return field_classify(number, &marks) == FIELD_NUMBER ? unit : NULL;
}
