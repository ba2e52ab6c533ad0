#include "commands/output.h"

#include <csv.h>
#include <errno.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/names.h"
#include "base/units.h"

static int fail(const struct output_file *output, struct error *err)
{
    return error_set(err, ERROR_SYSTEM, "write %s: %s", output->path, strerror(errno));
}

int output_file_open(struct output_file *output, const char *path, struct error *err)
{
    *output = (struct output_file){.path = path};
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        output->file = fopen(path, "we");
        return output->file ? 0 : fail(output, err);
    }
    char *temporary;
    if (asprintf(&temporary, "%s.%d.part", path, (int)getpid()) < 0)
        return error_no_memory(err);
    output->file = fopen(temporary, "wxe");
    if (output->file) {
        output->temporary = temporary;
        return 0;
    }
    fail(output, err);
    free(temporary);
    return -1;
}

int output_file_keep(struct output_file *output, struct error *err)
{
    if (fflush(output->file) != 0 || ferror(output->file))
        return fail(output, err);
    if (output->temporary &&
        (fsync(fileno(output->file)) != 0 || rename(output->temporary, output->path) != 0))
        return fail(output, err);
    free(output->temporary);
    output->temporary = NULL;
    return 0;
}

void output_file_discard(struct output_file *output)
{
    if (output->file)
        fclose(output->file);
    if (output->temporary)
        unlink(output->temporary);
    free(output->temporary);
}

int output_file_write(const char *path, const void *bytes, size_t size, struct error *err)
{
    struct output_file output;
    int result = output_file_open(&output, path, err);
    if (result == 0) {
        fwrite(bytes, 1, size, output.file);
        result = output_file_keep(&output, err);
    }
    output_file_discard(&output);
    return result;
}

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
