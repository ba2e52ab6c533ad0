tanhd_test(test_plot SOURCES test_plot.c USES plot)
