tanhd_module(backtest
  SOURCES backtest.c course.c evidence.c figures.c importance.c page.c page_rounds.c page_target.c
          replica.c stretch.c
  USES learn plot settings)
