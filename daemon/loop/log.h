/* The daemon's log: one line for each event, on standard error, with its priority if that is the
 * journal. Any thread may write to it. */
#ifndef LOOP_LOG_H
#define LOOP_LOG_H

void log_info(const char *format, ...) __attribute__((format(printf, 1, 2)));
void log_warning(const char *format, ...) __attribute__((format(printf, 1, 2)));
void log_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
