tanhd_module(learn SOURCES recipe.c schedule.c USES base)
