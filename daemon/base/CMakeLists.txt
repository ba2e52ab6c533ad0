tanhd_module(base
  SOURCES array.c error.c name_map.c names.c printable.c secret.c timeline.c times.c units.c
          zone.c
  USES tanhd m)
