pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET libmicrohttpd)
pkg_check_modules(mosquitto REQUIRED IMPORTED_TARGET libmosquitto)

tanhd_module(sources
  SOURCES
    http.c http_access.c http_body.c http_look.c http_request.c http_write.c intake.c line_socket.c
    mqtt.c mqtt_link.c mqtt_outlet.c mqtt_publisher.c mqtt_topics.c source.c sources.c sysfs.c
  USES
    ingest loop protocol settings store PkgConfig::microhttpd PkgConfig::mosquitto PkgConfig::zlib)
