tanhd_module(backtest USES config report)
