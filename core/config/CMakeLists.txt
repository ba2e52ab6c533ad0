pkg_check_modules(inih REQUIRED IMPORTED_TARGET GLOBAL inih)

# Upstream fixes the length of a line when inih is compiled, at 200 bytes.
include(CheckSymbolExists)
set(CMAKE_REQUIRED_INCLUDES ${inih_INCLUDE_DIRS})
set(CMAKE_REQUIRED_LIBRARIES ${inih_LINK_LIBRARIES})
check_symbol_exists(ini_max_line ini.h TANHD_HAVE_INI_MAX_LINE)
if(NOT TANHD_HAVE_INI_MAX_LINE)
  message(FATAL_ERROR "This inih has no ini_max_line. Install Debian's or Ubuntu's libinih-dev.")
endif()

tanhd_module(config USES fleet modbus_map waveform PkgConfig::inih)
