pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET libmicrohttpd)
pkg_check_modules(mosquitto REQUIRED IMPORTED_TARGET libmosquitto)

tanhd_module(sources
  USES ingest samples PkgConfig::microhttpd PkgConfig::mosquitto PkgConfig::zlib)
