/* tanhctl backtest, of a monitor. */
#ifndef COMMANDS_BACKTEST_MONITOR_H
#define COMMANDS_BACKTEST_MONITOR_H

#include "commands/offline.h"

/* Returns the exit status. */
int backtest_monitor(const struct ctl *ctl, const struct offline *offline);

#endif
