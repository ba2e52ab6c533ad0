tanhd_module(suggest USES backtest)
