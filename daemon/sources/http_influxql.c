#include "sources/http_influxql.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <microhttpd.h>

#include "base/array.h"
#include "base/names.h"

static const struct {
    const char *pattern, *answer;
} statements[] = {
    {"create database *", "{\"results\":[{\"statement_id\":0}]}\n"},
    {"show databases*", "{\"results\":[{\"statement_id\":0,\"series\":[{\"name\":\"databases\","
                        "\"columns\":[\"name\"],\"values\":[]}]}]}\n"},
};

/* Decodes it in place. "" if there is none. */
static const char *find_in_form(char *form)
{
    for (char *field; (field = strsep(&form, "&"));) {
        if (strncmp(field, "q=", 2) != 0)
            continue;
        for (char *plus = field; (plus = strchr(plus, '+'));)
            *plus = ' ';
        MHD_http_unescape(field);
        return field + 2;
    }
    return "";
}

/* A second statement must not seem to have been carried out. */
static const char *find_answer(const char *query, struct error *err)
{
    const char *rest = query + strcspn(query, ";");
    const bool is_single = rest[strspn(rest, "; \r\n")] == '\0';
    for (size_t i = 0; is_single && i < ARRAY_LENGTH(statements); i++)
        if (name_matches(statements[i].pattern, query))
            return statements[i].answer;
    error_set(err, ERROR_BAD_REQUEST,
              "the only queries are CREATE DATABASE and SHOW DATABASES, one at a time; read "
              "samples with \"tanhctl dump\"");
    return NULL;
}

const char *influxql_answer(const char *query, const char *body, size_t size, struct error *err)
{
    if (query)
        return find_answer(query, err);
    char *form = strndup(size > 0 ? body : "", size);
    if (!form) {
        error_no_memory(err);
        return NULL;
    }
    const char *answer = find_answer(find_in_form(form), err);
    free(form);
    return answer;
}
