#include "sources/modbus_poller.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/names.h"
#include "base/units.h"
#include "loop/clock.h"
#include "loop/log.h"
#include "protocol/system_clock.h"
#include "sources/modbus_line.h"

/* A silent unit is left alone for a time that doubles, up to so many timeouts. On a shared line,
 * each try keeps the others waiting for one timeout. */
#define MOST_BACKOFF_ALONE 4
#define MOST_BACKOFF_SHARED 16
#define LONGEST_BACKOFF MINUTE

#define MERGE_AGAIN_EVERY HOUR     /* A refusal may have been for the moment. */
#define LOOP_PATIENCE (2 * SECOND) /* A loop that takes longer to answer counts as hung. */
#define STOP_PATIENCE (10 * SECOND)
#define SILENCES_TO_INVALIDATE 8 /* Between tries, since each may cost a timeout. */
#define LATE_CYCLES_TO_WARN 5
#define HEARTBEAT_PERIOD 32768 /* Which every type of register can count to. */

struct polled_read {
    struct register_place place;
    char *channel;
    bool starts_request; /* It is not merged with the one before, since that was refused. */
    bool is_refused;     /* Even by itself. */
};

struct polled_write {
    struct modbus_write item; /* It owns the name. */
    uint16_t words[REGISTER_WIDEST];
    bool is_due;  /* It has `words` that are still to be written in this cycle. */
    bool is_good; /* They are current and true, and have not been refused. */
};

struct modbus_poller {
    atomic_int references; /* The loop's, the thread's, and an answer's that is on its way. */

    pthread_mutex_t lock; /* Of the next two. */
    pthread_cond_t changed;
    bool is_asking, is_stopped;
    double *values; /* The loop's while `is_asking`, and else the thread's. */

    /* The rest is the thread's. */
    struct mailbox *mailbox;
    struct modbus_line *line;
    struct modbus_peer peer;
    int64_t every, pause;
    uint32_t max_gap;
    struct polled_read *reads;
    struct polled_write *writes;
    size_t read_count, write_count;

    struct modbus_report *report; /* Kept from cycle to cycle. The loop gets copies. */
    unsigned silences;            /* Cycles in a row in which the unit did not answer. */
    unsigned late_cycles;
    uint32_t heartbeat;
    int64_t merged_at; /* By the monotonic clock. */
};

static atomic_int writing_threads;

static void release(struct modbus_poller *poller)
{
    if (--poller->references > 0)
        return;
    for (size_t i = 0; i < poller->read_count; i++)
        free(poller->reads[i].channel);
    for (size_t i = 0; i < poller->write_count; i++)
        free((char *)poller->writes[i].item.name);
    pthread_cond_destroy(&poller->changed);
    pthread_mutex_destroy(&poller->lock);
    free(poller->reads);
    free(poller->writes);
    free(poller->values);
    free(poller->report);
    free(poller);
}

static void note_silence(struct modbus_poller *poller, const struct error *why)
{
    snprintf(poller->report->failure, MODBUS_TROUBLE_SIZE, "%.*s", MODBUS_TROUBLE_SIZE - 1,
             why->message);
}

/* Only the first refusal of a cycle is described. */
static void note_refusal(char text[MODBUS_TROUBLE_SIZE], const char *action, const char *name,
                         const struct register_place *place, const struct error *why)
{
    if (*text)
        return;
    snprintf(text, MODBUS_TROUBLE_SIZE, "cannot %s %.100s (%s %u): %.300s", action, name,
             register_table_names[place->table], place->address, why->message);
    enum register_table table;
    uint32_t address;
    if (register_from_manual(place->address, &table, &address) && table == place->table)
        text_append(text, MODBUS_TROUBLE_SIZE, "; a manual's %u usually means the address %u",
                    place->address, address);
}

/* Reading. */

/* The reads from `first` on that go in one request. Returns their end, and counts the addresses. */
static size_t plan_request(const struct modbus_poller *poller, size_t first, uint32_t *count)
{
    const struct register_place *start = &poller->reads[first].place;
    const uint32_t most =
        register_table_has_bits(start->table) ? MODBUS_MOST_BITS : MODBUS_MOST_REGISTERS;
    size_t end = first + 1;
    for (*count = register_width(start); end < poller->read_count; end++) {
        const struct polled_read *next = &poller->reads[end];
        const uint32_t offset = next->place.address - start->address;
        const uint32_t reach = offset + register_width(&next->place);
        if (next->starts_request || next->place.table != start->table ||
            offset > *count + poller->max_gap || reach > most)
            break;
        *count = reach > *count ? reach : *count;
    }
    return end;
}

/* Splits a request near its middle, and never between two reads of the same registers. Returns
 * false if it cannot be split. */
static bool split_request(struct modbus_poller *poller, size_t first, size_t end)
{
    size_t best = first;
    for (size_t i = first + 1; i < end && (best == first || i <= (first + end) / 2); i++) {
        const struct register_place *a = &poller->reads[i - 1].place, *b = &poller->reads[i].place;
        if (a->address != b->address || register_width(a) != register_width(b))
            best = i;
    }
    poller->reads[best].starts_request |= best != first;
    return best != first;
}

/* Waits, without keeping the line, for a unit that is getting in step. Returns MODBUS_SILENT if the
 * section stops meanwhile. */
static enum modbus_outcome request_read(struct modbus_poller *poller, size_t first, uint32_t count,
                                        uint16_t *words, struct error *err)
{
    const struct register_place *place = &poller->reads[first].place;
    const struct modbus_peer *peer = &poller->peer;
    for (int tries = 1;; tries++) {
        struct modbus_link *link = modbus_line_begin_turn(poller->line, poller->pause);
        const enum modbus_outcome outcome =
            modbus_link_read(link, peer, place->table, place->address, count, words, err);
        const int64_t delay = modbus_link_delay(link, peer->unit);
        modbus_line_end_turn(poller->line);
        if (outcome == MODBUS_SILENT ||
            (outcome == MODBUS_TOO_SOON && tries == MODBUS_MOST_TRIES)) {
            note_silence(poller, err);
            return MODBUS_SILENT;
        }
        if (outcome != MODBUS_TOO_SOON)
            return outcome;
        if (!mailbox_sleep(poller->mailbox, delay))
            return MODBUS_SILENT;
        if (first == 0) /* Nothing has been read yet, so this is now a later cycle. */
            poller->report->time =
                time_later(poller->report->time, time_step_ended(clock_wall(), poller->every));
    }
}

/* Returns false if the unit is silent. It stops early if the section does. */
static bool read_all(struct modbus_poller *poller)
{
    struct modbus_report *report = poller->report;
    char *trouble = report->troubles[MODBUS_TROUBLE_READ];
    size_t refused = 0;
    bool merges_again = clock_monotonic() - poller->merged_at > MERGE_AGAIN_EVERY;
    for (size_t first = 0; first < poller->read_count && mailbox_sleep(poller->mailbox, 0);) {
        uint16_t words[MODBUS_MOST_BITS];
        uint32_t count;
        struct error err;
        const size_t end = plan_request(poller, first, &count);
        const enum modbus_outcome outcome = request_read(poller, first, count, words, &err);
        if (outcome == MODBUS_SILENT)
            return false;
        if (outcome == MODBUS_BAD_RANGE && split_request(poller, first, end))
            continue;
        const struct polled_read *start = &poller->reads[first];
        if (outcome != MODBUS_DONE) {
            note_refusal(trouble, "read", start->channel, &start->place, &err);
            refused += end - first;
        }
        for (; first < end; first++) {
            struct polled_read *read = &poller->reads[first];
            const uint16_t *own = words + (read->place.address - start->place.address);
            if (outcome == MODBUS_DONE)
                report->readings[first] = register_decode(&read->place, own);
            merges_again |= read->is_refused && outcome == MODBUS_DONE;
            read->is_refused = outcome == MODBUS_BAD_RANGE;
        }
    }
    if (refused > 1)
        text_append(trouble, MODBUS_TROUBLE_SIZE, "; %zu values are refused in all", refused);
    if (refused > 0 && refused == poller->read_count) {
        memcpy(report->failure, trouble, MODBUS_TROUBLE_SIZE);
        *trouble = '\0';
    }
    for (size_t i = 0; merges_again && i < poller->read_count; i++)
        poller->reads[i].starts_request = false;
    if (merges_again)
        poller->merged_at = clock_monotonic();
    return true;
}

/* Writing. Each item has a request of its own, so no register between two is ever touched. */

static void set_due(struct polled_write *write, double value)
{
    write->is_due = !isnan(value);
    write->is_good = write->is_due && register_encode(&write->item.place, value, write->words);
}

/* Writes those that are due, of this quantity and of those behind it in their enum. Returns false
 * if the unit is silent. */
static bool write_due(struct modbus_poller *poller, enum modbus_quantity first)
{
    for (size_t i = 0; i < poller->write_count; i++) {
        struct polled_write *write = &poller->writes[i];
        if (!write->is_due || write->item.quantity < first)
            continue;
        struct error err;
        struct modbus_link *link = modbus_line_begin_turn(poller->line, poller->pause);
        const enum modbus_outcome outcome =
            modbus_link_write(link, &poller->peer, &write->item.place, write->words, &err);
        modbus_line_end_turn(poller->line);
        write->is_due = false;
        write->is_good &= outcome == MODBUS_DONE;
        if (outcome == MODBUS_SILENT) {
            note_silence(poller, &err);
            return false;
        }
        if (outcome != MODBUS_DONE)
            note_refusal(poller->report->troubles[MODBUS_TROUBLE_WRITE], "write", write->item.name,
                         &write->item.place, &err);
    }
    return true;
}

static bool turn_validity_off(struct modbus_poller *poller)
{
    for (size_t i = 0; i < poller->write_count; i++)
        set_due(&poller->writes[i], poller->writes[i].item.quantity == MODBUS_VALID ? 0 : NAN);
    return write_due(poller, MODBUS_VALID);
}

/* Whether the loop calls the model of this validity bit valid, and all its values here are good. */
static bool is_valid(const struct modbus_poller *poller, size_t bit)
{
    for (size_t i = 0; i < poller->write_count; i++) {
        const struct polled_write *write = &poller->writes[i];
        if (write->item.quantity < MODBUS_VALID && !write->is_good &&
            write->item.model == poller->writes[bit].item.model)
            return false;
    }
    return poller->values[bit] == 1;
}

static void encode_values(struct modbus_poller *poller)
{
    for (size_t i = 0; i < poller->write_count; i++) {
        struct polled_write *write = &poller->writes[i];
        const struct modbus_write *item = &write->item;
        const double value = item->quantity < MODBUS_VALID ? poller->values[i] * item->factor : NAN;
        set_due(write, value);
        /* A score at the top of its range still says what it should: far above the limit. */
        write->is_good |= write->is_due && item->quantity == MODBUS_SCORE && value > 0;
        if (write->is_due && !write->is_good)
            snprintf(poller->report->troubles[MODBUS_TROUBLE_RANGE], MODBUS_TROUBLE_SIZE,
                     "%.100s does not fit in %s, so the nearest value that does is written, as "
                     "not valid; give it a wider type or a smaller factor",
                     item->name, register_type_names[item->place.type]);
    }
}

/* The order lets a controller trust whatever it sees at any moment. Validity bits that go off come
 * first, then the values, then the validity bits that go or stay on. The heartbeat comes last, and
 * only if the unit has taken all the rest. Returns false if the unit is silent. */
static bool write_all(struct modbus_poller *poller)
{
    encode_values(poller);
    for (size_t i = 0; i < poller->write_count; i++) {
        if (poller->writes[i].item.quantity == MODBUS_VALID && !is_valid(poller, i)) {
            set_due(&poller->writes[i], 0);
            poller->values[i] = 0;
        }
    }
    if (!write_due(poller, MODBUS_VALID) || !write_due(poller, MODBUS_VALUE))
        return false;
    for (size_t i = 0; i < poller->write_count; i++)
        if (poller->writes[i].item.quantity == MODBUS_VALID && poller->values[i] == 1)
            set_due(&poller->writes[i], is_valid(poller, i));
    if (!write_due(poller, MODBUS_VALID))
        return false;
    if (*poller->report->troubles[MODBUS_TROUBLE_WRITE])
        return true;
    poller->heartbeat = (poller->heartbeat + 1) % HEARTBEAT_PERIOD;
    for (size_t i = 0; i < poller->write_count; i++) {
        struct polled_write *write = &poller->writes[i];
        const bool toggles = write->item.place.type == REGISTER_BIT;
        if (write->item.quantity == MODBUS_HEARTBEAT)
            set_due(write, toggles ? poller->heartbeat % 2 : poller->heartbeat);
    }
    return write_due(poller, MODBUS_HEARTBEAT);
}

/* The cycle. */

static size_t report_size(const struct modbus_poller *poller)
{
    return sizeof *poller->report + poller->read_count * sizeof *poller->report->readings;
}

/* Returns whether the loop will get it. */
static bool post_report(struct modbus_poller *poller, bool wants_values)
{
    struct modbus_report *copy = malloc(report_size(poller));
    if (!copy)
        return false;
    memcpy(copy, poller->report, report_size(poller));
    copy->header.size = report_size(poller);
    copy->wants_values = wants_values;
    return mailbox_post(poller->mailbox, &copy->header);
}

/* Posts the report, and returns whether `values` has come back in time. An answer that comes too
 * late is never used, and no new question is put until it has come. */
static bool ask_for_values(struct modbus_poller *poller)
{
    pthread_mutex_lock(&poller->lock);
    const bool may_ask = !poller->is_asking;
    poller->is_asking = true;
    pthread_mutex_unlock(&poller->lock);
    const bool is_posted = post_report(poller, may_ask);
    if (!may_ask)
        return false;

    const int64_t end = clock_monotonic() + LOOP_PATIENCE;
    const struct timespec until = {end / SECOND, end % SECOND};
    pthread_mutex_lock(&poller->lock);
    poller->is_asking &= is_posted;
    while (poller->is_asking && !poller->is_stopped &&
           pthread_cond_clockwait(&poller->changed, &poller->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
    const bool has_values = is_posted && !poller->is_asking && !poller->is_stopped;
    pthread_mutex_unlock(&poller->lock);
    return has_values;
}

/* Returns false if the unit is silent. What goes wrong with a write is in the next report. */
static bool run_cycle(struct modbus_poller *poller, int64_t time)
{
    struct modbus_report *report = poller->report;
    report->time = time;
    for (size_t i = 0; i < poller->read_count; i++)
        report->readings[i] = NAN;
    if (poller->read_count > 0)
        *report->failure = *report->troubles[MODBUS_TROUBLE_READ] = '\0';
    const bool has_answered = read_all(poller);
    if (!has_answered || poller->write_count == 0) {
        post_report(poller, false);
        /* The unit may be deaf to one request only, and must not go on trusting old values. */
        if (!has_answered && poller->silences % SILENCES_TO_INVALIDATE == 0)
            turn_validity_off(poller);
        return has_answered;
    }
    const bool has_values = ask_for_values(poller);
    *report->failure = '\0';
    *report->troubles[MODBUS_TROUBLE_WRITE] = *report->troubles[MODBUS_TROUBLE_RANGE] = '\0';
    if (has_values ? write_all(poller) : turn_validity_off(poller))
        return true;
    if (poller->read_count > 0) /* The next reads may work, and would then clear the failure. */
        memcpy(report->troubles[MODBUS_TROUBLE_WRITE], report->failure, MODBUS_TROUBLE_SIZE);
    if (has_values)
        turn_validity_off(poller);
    return false;
}

static void note_pace(struct modbus_poller *poller, int64_t took)
{
    char *trouble = poller->report->troubles[MODBUS_TROUBLE_PACE], every[UNITS_TEXT_SIZE];
    poller->late_cycles = took > poller->every ? poller->late_cycles + 1 : 0;
    *trouble = '\0';
    if (poller->late_cycles >= LATE_CYCLES_TO_WARN)
        snprintf(trouble, MODBUS_TROUBLE_SIZE,
                 "its requests take longer than every = %s, so some readings are left out",
                 duration_format(poller->every, every));
}

static int64_t backoff(const struct modbus_poller *poller)
{
    const int64_t most = poller->peer.url.is_shared ? MOST_BACKOFF_SHARED : MOST_BACKOFF_ALONE;
    int64_t timeouts = poller->silences > 1; /* The first may have been a burst of noise. */
    for (unsigned i = 1; i < poller->silences && timeouts < most; i++)
        timeouts *= 2;
    return time_earlier(timeouts * poller->peer.timeout, LONGEST_BACKOFF);
}

/* Cycles begin, and are dated, at multiples of `every`, so that devices line up in rows. The first
 * does not wait for one. */
static void run(struct mailbox *mailbox, void *argument)
{
    struct modbus_poller *poller = *(struct modbus_poller **)argument;
    for (int64_t time = clock_wall_ms(), last = INT64_MIN;;) {
        const int64_t began = clock_monotonic();
        if (time != last) { /* A clock that is being slowed may not have reached the next yet. */
            poller->silences = run_cycle(poller, time) ? 0 : poller->silences + 1;
            note_pace(poller, poller->silences ? 0 : clock_monotonic() - began);
        }
        last = time_step_ended(poller->report->time, poller->every);
        if (!mailbox_sleep(mailbox, backoff(poller)) ||
            !mailbox_sleep(mailbox, poller->every - time_phase(clock_wall(), poller->every)))
            break;
        time = time_step_ended(clock_wall(), poller->every);
    }
    if (!turn_validity_off(poller))
        log_warning("modbus: the validity bits could not be turned off: %s",
                    poller->report->failure);
    modbus_line_leave(poller->line);
    writing_threads -= poller->write_count > 0;
    release(poller);
}

static int copy_items(struct modbus_poller *poller, const struct modbus_settings *device,
                      struct error *err)
{
    poller->reads = calloc(device->read_count + 1, sizeof *poller->reads);
    poller->writes = calloc(device->write_count + 1, sizeof *poller->writes);
    poller->values = calloc(device->write_count + 1, sizeof *poller->values);
    if (!poller->reads || !poller->writes || !poller->values)
        return error_no_memory(err);
    for (size_t i = 0; i < device->read_count; i++) {
        struct polled_read *read = &poller->reads[poller->read_count++];
        read->place = device->reads[i].place;
        if (!(read->channel = strdup(device->reads[i].channel)))
            return error_no_memory(err);
    }
    for (size_t i = 0; i < device->write_count; i++) {
        struct modbus_write *item = &poller->writes[poller->write_count++].item;
        *item = device->writes[i];
        if (!(item->name = strdup(item->name)))
            return error_no_memory(err);
    }
    poller->report = calloc_or_error(1, report_size(poller), err);
    return poller->report ? 0 : -1;
}

struct modbus_poller *modbus_poller_start(struct mailbox *mailbox,
                                          const struct modbus_settings *device, struct error *err)
{
    struct modbus_poller *poller = calloc_or_error(1, sizeof *poller, err);
    if (!poller)
        return NULL;
    pthread_mutex_init(&poller->lock, NULL);
    pthread_cond_init(&poller->changed, NULL);
    poller->mailbox = mailbox;
    poller->peer = (struct modbus_peer){device->url, device->unit, device->timeout};
    poller->every = device->every;
    poller->pause = device->pause;
    poller->max_gap = device->max_gap;
    poller->merged_at = clock_monotonic();
    if (copy_items(poller, device, err) || !(poller->line = modbus_line_join(&device->url, err)))
        goto fail;

    struct modbus_poller **argument = malloc(sizeof(struct modbus_poller *));
    if (argument)
        *argument = poller;
    poller->references = 2;
    writing_threads += device->write_count > 0;
    if (mailbox_spawn(mailbox, run, (void *)argument, err) == 0)
        return poller;
    writing_threads -= device->write_count > 0;
fail:
    modbus_line_leave(poller->line);
    poller->references = 1;
    release(poller);
    return NULL;
}

/* Sets one of the flags that the thread waits for, and gives up a reference. */
static void tell_and_release(struct modbus_poller *poller, bool *flag, bool value)
{
    pthread_mutex_lock(&poller->lock);
    *flag = value;
    pthread_cond_signal(&poller->changed);
    pthread_mutex_unlock(&poller->lock);
    release(poller);
}

void modbus_poller_stop(struct modbus_poller *poller)
{
    if (poller)
        tell_and_release(poller, &poller->is_stopped, true);
}

double *modbus_poller_values(struct modbus_poller *poller)
{
    poller->references++;
    return poller->values;
}

void modbus_poller_answer(void *argument)
{
    struct modbus_poller *poller = argument;
    tell_and_release(poller, &poller->is_asking, false);
}

void modbus_pollers_await_writes(void)
{
    for (const int64_t end = clock_monotonic() + STOP_PATIENCE;
         writing_threads > 0 && clock_monotonic() < end;)
        system_clock_sleep(5 * MILLISECOND);
}
