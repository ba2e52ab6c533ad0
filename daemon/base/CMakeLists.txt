tanhd_module(base SOURCES error.c USES tanhd m)
