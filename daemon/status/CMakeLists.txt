tanhd_module(status
  SOURCES latency.c material.c metrics.c page.c page_channels.c page_model.c page_plots.c problems.c ration.c
          reading.c replay.c
  USES backtest learn plot protocol store)
