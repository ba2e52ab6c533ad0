/* A WAV file as a long table, with a row for each feature of each block of its waveforms. */
#ifndef TABLES_WAV_ROWS_H
#define TABLES_WAV_ROWS_H

#include "tables/options.h"
#include "tables/row_spool.h"

#define WAV_DESCRIPTION_SIZE 1024

struct wav_summary {
    char description[WAV_DESCRIPTION_SIZE]; /* How it was read, for people. */
    int64_t next_start;                     /* Where a following file begins. */
};

/* `name` is the file's, which may say what waveform it holds. */
int wav_rows_read(int descriptor, const char *name, const struct table_options *options,
                  struct row_spool *rows, struct wav_summary *summary, struct error *err);

#endif
