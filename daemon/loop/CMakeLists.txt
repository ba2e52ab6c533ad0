pkg_check_modules(libuv REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)

tanhd_module(loop USES base PkgConfig::libuv PkgConfig::systemd Threads::Threads rt)

# A clock that shows an earlier day is not trusted. The time stamp honours SOURCE_DATE_EPOCH.
string(TIMESTAMP build_seconds "%s" UTC)
math(EXPR build_day "${build_seconds} / 86400")
set_source_files_properties(clock.c PROPERTIES COMPILE_DEFINITIONS TANHD_BUILD_DAY=${build_day})
