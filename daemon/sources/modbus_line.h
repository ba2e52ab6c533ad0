/* A Modbus link on which several threads take turns, in the order in which they ask. A serial port
 * has one line, however many sections name it. It lasts until its last user leaves, so a reload
 * neither opens a port twice nor closes it under a section that stays. For any thread. */
#ifndef SOURCES_MODBUS_LINE_H
#define SOURCES_MODBUS_LINE_H

#include "protocol/modbus_link.h"

struct modbus_line;

/* Does no I/O. Returns a line that the caller gives up with modbus_line_leave(), or NULL. */
struct modbus_line *modbus_line_join(const struct modbus_url *url, struct error *err);
void modbus_line_leave(struct modbus_line *line); /* It may block. Accepts NULL. */

/* Waits for the caller's turn, and until the line has been quiet for `pause`. The link is the
 * caller's until it ends its turn. The next turn then waits for that `pause` too. */
struct modbus_link *modbus_line_begin_turn(struct modbus_line *line, int64_t pause);
void modbus_line_end_turn(struct modbus_line *line);

#endif
