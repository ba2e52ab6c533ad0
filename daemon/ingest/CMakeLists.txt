# libcsv has no pkg-config file.
find_library(CSV_LIBRARY csv)
if(NOT CSV_LIBRARY)
  message(FATAL_ERROR "libcsv was not found. Install libcsv-dev.")
endif()

tanhd_module(ingest
  SOURCES columns.c dates.c fields.c layout.c probe.c records.c table.c timing.c timing_find.c
  USES base ${CSV_LIBRARY})
