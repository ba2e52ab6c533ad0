# A library of its own, and not a part of libtanhd's objects, since core/features links it too.
tanhd_module(expression USES m)
