# libcsv has no pkg-config file.
find_library(CSV_LIBRARY csv)
if(NOT CSV_LIBRARY)
  message(FATAL_ERROR "libcsv was not found. Install libcsv-dev.")
endif()

tanhd_module(ingest
  SOURCES
    board.c columns.c dates.c epoch.c fields.c layout.c line_reader.c payload.c point.c probe.c
    records.c sensor.c table.c timing.c timing_find.c
  USES base PkgConfig::jansson ${CSV_LIBRARY})
