tanhd_module(app USES ops)

# The library's target has the name "tanhd".
add_executable(tanhd_program main.c)
set_target_properties(tanhd_program PROPERTIES OUTPUT_NAME tanhd)
target_link_libraries(tanhd_program PRIVATE app)
