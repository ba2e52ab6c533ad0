tanhd_module(learn SOURCES recipe.c USES base)
