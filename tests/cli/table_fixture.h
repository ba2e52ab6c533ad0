/* Tables written to one temporary file, and what they are expected to give. */
#ifndef TESTS_TABLE_FIXTURE_H
#define TESTS_TABLE_FIXTURE_H

#include "base/array.h"
#include "base/times.h"
#include "expect.h"
#include "tables/table.h"

#define NOON "2025-03-13T12:00:00Z"
#define ONE "2025-03-13T13:00:00Z"

#define OPTIONS(...) (&(struct table_options){__VA_ARGS__})

extern const struct table_options no_options, hourly;
extern char table_path[];

/* A group's setup and teardown. */
int make_file(void **state);
int remove_file(void **state);

void write_file(const char *mode, const char *text);
struct table *open_text(const char *text, const struct table_options *options);

/* Closes the table, and returns a listing that the caller releases with free(). It has each new
 * time, followed by " name=value" for each sample. */
char *list_table(struct table *table);

void expect_samples(const char *text, const struct table_options *options, const char *want);
void expect_refusal(const char *text, const struct table_options *options, const char *want);
void expect_description(const char *text, const struct table_options *options, const char *want);

#endif
