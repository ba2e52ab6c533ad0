tanhd_module(backtest SOURCES backtest.c figures.c replica.c USES learn settings)
