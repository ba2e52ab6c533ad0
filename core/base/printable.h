/* Keeps text that came from users from steering a terminal or forging a log line. */
#ifndef BASE_PRINTABLE_H
#define BASE_PRINTABLE_H

/* Replaces every control character of UTF-8 `text` with '?', in place. Returns `text`. */
char *make_printable(char *text);

#endif
