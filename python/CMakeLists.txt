# What the wheel holds beside the Python source: libtanhd-fit for the estimators, and tanhctl for
# backtests. They are laid out as in a build folder. A wheel has no links, so each library is there
# under the name that it is loaded by.
add_custom_target(wheel_parts ALL DEPENDS tanhd-fit tanhctl)

set(native tanhd/native)
install(PROGRAMS $<TARGET_FILE:tanhctl> DESTINATION ${native}/bin)
foreach(library tanhd tanhd-fit)
  install(PROGRAMS $<TARGET_FILE:${library}> DESTINATION ${native}/lib RENAME lib${library}.so.0)
endforeach()
set_target_properties(tanhd-fit tanhctl PROPERTIES BUILD_WITH_INSTALL_RPATH ON
                      INSTALL_RPATH $ORIGIN/../lib)
