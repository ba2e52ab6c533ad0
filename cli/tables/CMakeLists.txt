# libcsv has no pkg-config file.
find_library(CSV_LIBRARY csv)
if(NOT CSV_LIBRARY)
  message(FATAL_ERROR "libcsv was not found. Install libcsv-dev.")
endif()

tanhd_module(tables USES features ingest waveform PkgConfig::jansson PkgConfig::zlib ${CSV_LIBRARY})
tanhd_optional_library(tables SNDFILE sndfile "WAV files")
