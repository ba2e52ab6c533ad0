tanhd_module(base SOURCES error.c printable.c USES tanhd m)
