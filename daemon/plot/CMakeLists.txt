tanhd_module(plot
  SOURCES axis.c bars.c chart.c classes.c confusion.c frame.c grid.c html.c marks.c paths.c style.c
          trace.c
  USES base)
