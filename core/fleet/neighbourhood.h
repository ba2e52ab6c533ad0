/* Which boxes of a fleet listen to which, so that the cost for each is bounded at any size.
 *
 * A hash of its name puts each box in one of 4^6 *cells*, whose six digits are levels of its topic.
 * As in a distributed hash table, boxes are near if their cells share many leading digits. The
 * cells around a box fall into *rings*, each of which one topic filter covers. Ring 0 is its own
 * cell. Rings 1 to 3 differ from that in the last digit, rings 4 to 6 first in the one before, and
 * so on. A box listens to the fewest rings that hold NEIGHBOURS others. It need not know the
 * fleet's size, and since the hash is unrelated to the machines, they are a random sample of it. */
#ifndef FLEET_NEIGHBOURHOOD_H
#define FLEET_NEIGHBOURHOOD_H

#include <stddef.h>

#define CELL_DIGITS 6
#define RINGS (1 + 3 * CELL_DIGITS)
#define NEIGHBOURS 32

#define CELL_TEXT_SIZE (2 * CELL_DIGITS + 2)

unsigned cell_of(const char *name);

/* Each returns `text`: the cell as levels, "2/0/3/1/1/0", and a filter such as "2/0/3/2/#". */
const char *cell_format(unsigned cell, char text[CELL_TEXT_SIZE]);
const char *ring_format(unsigned own_cell, size_t ring, char text[CELL_TEXT_SIZE]);

size_t ring_of(unsigned own_cell, unsigned other_cell);

#endif
