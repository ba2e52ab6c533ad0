pkg_check_modules(libuv REQUIRED IMPORTED_TARGET libuv)

tanhd_module(loop
  SOURCES clock.c listen.c log.c mailbox.c
  USES base PkgConfig::libuv Threads::Threads)

# A clock that shows an earlier day is not trusted. The time stamp honours SOURCE_DATE_EPOCH.
string(TIMESTAMP build_seconds "%s" UTC)
math(EXPR build_day "${build_seconds} / 86400")
set_source_files_properties(clock.c PROPERTIES COMPILE_DEFINITIONS TANHD_BUILD_DAY=${build_day})
