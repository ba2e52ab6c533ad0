# What `cmake --install` and the packages install.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(TANHD_UNIT_DIR lib/systemd/system CACHE STRING "Where systemd's units go")
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tanhd)

set(libraries tanhd)
if(TANHD_DAEMON)
  foreach(name follow fit)
    list(APPEND libraries tanhd-${name})
    set_target_properties(tanhd-${name} PROPERTIES EXPORT_NAME ${name} INSTALL_RPATH $ORIGIN)
    install(DIRECTORY ${name}/include/ TYPE INCLUDE)
  endforeach()
endif()
install(TARGETS ${libraries} EXPORT tanhd LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY engine/include/ TYPE INCLUDE)
install(EXPORT tanhd NAMESPACE tanhd:: FILE tanhd-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(tanhd-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tanhd-config-version.cmake DESTINATION ${package_dir})

configure_file(cmake/install_paths.cmake.in install_paths.cmake @ONLY)
install(SCRIPT ${PROJECT_BINARY_DIR}/install_paths.cmake)

if(NOT TANHD_DAEMON)
  return()
endif()

file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(tanhd_program tanhctl PROPERTIES INSTALL_RPATH $ORIGIN/${to_libraries})
install(TARGETS tanhd_program tanhctl RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR})

install(TARGETS tanhd_sqlite LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})

install(FILES systemd/tanhd.socket DESTINATION ${TANHD_UNIT_DIR})
install(FILES systemd/tanhd.sysusers DESTINATION lib/sysusers.d RENAME tanhd.conf)
install(FILES systemd/60-tanhd.rules DESTINATION lib/udev/rules.d)
install(FILES completion/tanhctl completion/tanhd
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)

install(DIRECTORY docs/ TYPE DOC)
install(DIRECTORY config/examples/ examples/ DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples
        USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)

set(keys_page ${PROJECT_BINARY_DIR}/tanhd.ini.5)
set(keys_sources ${PROJECT_SOURCE_DIR}/man/tanhd.ini.awk ${PROJECT_SOURCE_DIR}/config/tanhd.ini)
add_custom_command(OUTPUT ${keys_page} COMMAND awk -f ${keys_sources} > ${keys_page}
                   DEPENDS ${keys_sources})
add_custom_target(man_pages ALL DEPENDS ${keys_page})
install(FILES man/tanhctl.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${keys_page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man5)
install(FILES man/tanhd.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
