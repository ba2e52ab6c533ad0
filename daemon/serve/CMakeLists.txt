tanhd_module(serve
  SOURCES
    adopt.c call.c change.c channels.c clock.c configure.c connection.c daemon.c events.c fields.c
    following.c get_model.c history.c listener.c log.c model.c predict.c prediction.c rounds.c
    served.c status.c steer.c waiting.c watch.c write.c
  USES
    learn protocol settings store trainer
)

# A clock that shows an earlier day is not trusted. The time stamp honours SOURCE_DATE_EPOCH.
string(TIMESTAMP build_seconds "%s" UTC)
math(EXPR build_day "${build_seconds} / 86400")
set_source_files_properties(clock.c PROPERTIES COMPILE_DEFINITIONS TANHD_BUILD_DAY=${build_day})

# The library's target has the name "tanhd".
add_executable(tanhd_program main.c)
set_target_properties(tanhd_program PROPERTIES OUTPUT_NAME tanhd)
target_link_libraries(tanhd_program PRIVATE serve)
