#include "commands/csv_print.h"

#include <csv.h>
#include <math.h>
#include <string.h>

#include "base/names.h"
#include "base/units.h"

/* A spreadsheet would run text that starts like a formula, unless an apostrophe comes first. */
void csv_print_text(FILE *file, const char *text)
{
    double number;
    const bool is_formula =
        strchr("=+-@", text[strspn(text, " '")]) && !number_parse(text, &number);
    char field[3 * NAME_SIZE];
    snprintf(field, sizeof field, "%s%s", is_formula ? "'" : "", text);
    putc(',', file);
    if (strpbrk(field, ",;|\"\t\r\n"))
        csv_fwrite(file, field, strlen(field));
    else
        fputs(field, file);
}

void csv_print_number(FILE *file, double number)
{
    char text[UNITS_TEXT_SIZE];
    fprintf(file, ",%s", isnan(number) ? "" : number_format(number, text));
}
