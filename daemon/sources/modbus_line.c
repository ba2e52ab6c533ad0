#include "sources/modbus_line.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "loop/clock.h"
#include "protocol/system_clock.h"

/* Turns go by ticket, since a mutex would let one busy thread keep the line for ever. */
struct modbus_line {
    struct modbus_url url;
    size_t users;
    uint64_t next_ticket, served_ticket;
    pthread_cond_t turn_ended;
    LIST_ENTRY(modbus_line) entry;

    /* These belong to the thread whose turn it is. */
    struct modbus_link *link;
    int64_t quiet_since; /* By the monotonic clock. */
    int64_t pause;       /* That the last turn asked for. */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* Of the list, and all lines' counts. */
static LIST_HEAD(, modbus_line) lines;

static struct modbus_line *add_line(const struct modbus_url *url, struct error *err)
{
    struct modbus_line *line = calloc_or_error(1, sizeof *line, err);
    if (!line || !(line->link = modbus_link_create(err))) {
        free(line);
        return NULL;
    }
    line->url = *url;
    pthread_cond_init(&line->turn_ended, NULL);
    LIST_INSERT_HEAD(&lines, line, entry);
    return line;
}

struct modbus_line *modbus_line_join(const struct modbus_url *url, struct error *err)
{
    pthread_mutex_lock(&lock);
    struct modbus_line *line = url->is_shared ? LIST_FIRST(&lines) : NULL;
    while (line && (!line->url.is_shared || strcmp(line->url.line, url->line) != 0))
        line = LIST_NEXT(line, entry);
    if (!line)
        line = add_line(url, err);
    if (line)
        line->users++;
    pthread_mutex_unlock(&lock);
    return line;
}

void modbus_line_leave(struct modbus_line *line)
{
    if (!line)
        return;
    pthread_mutex_lock(&lock);
    const bool is_last = --line->users == 0;
    if (is_last)
        LIST_REMOVE(line, entry);
    pthread_mutex_unlock(&lock);
    if (!is_last)
        return;
    modbus_link_close(line->link);
    pthread_cond_destroy(&line->turn_ended);
    free(line);
}

struct modbus_link *modbus_line_begin_turn(struct modbus_line *line, int64_t pause)
{
    pthread_mutex_lock(&lock);
    for (const uint64_t ticket = line->next_ticket++; line->served_ticket != ticket;)
        pthread_cond_wait(&line->turn_ended, &lock);
    pthread_mutex_unlock(&lock);

    system_clock_sleep(line->quiet_since + time_later(pause, line->pause) - clock_monotonic());
    line->pause = pause;
    return line->link;
}

void modbus_line_end_turn(struct modbus_line *line)
{
    modbus_link_yield(line->link);
    line->quiet_since = clock_monotonic();
    pthread_mutex_lock(&lock);
    line->served_ticket++;
    pthread_cond_broadcast(&line->turn_ended);
    pthread_mutex_unlock(&lock);
}
