/* The style sheet. For this folder only. */
#ifndef REPORT_STYLE_H
#define REPORT_STYLE_H

#include <stdio.h>

void style_write(FILE *out); /* As a <style> element. */

#endif
