tanhd_module(serve
  SOURCES
    adopt.c call.c change.c channels.c clients.c commit.c configure.c connection.c daemon.c erase.c
    events.c expiry.c fields.c following.c get_model.c heartbeat.c history.c journal.c large_calls.c model.c
    outbox.c predict.c prediction.c read.c recall.c removal.c rounds.c salvage.c served.c status.c
    steer.c survey.c trajectory.c upkeep.c viewer.c waiting.c watch.c write.c
  USES
    learn loop protocol settings sources status store trainer
)

# The library's target has the name "tanhd".
add_executable(tanhd_program main.c)
set_target_properties(tanhd_program PROPERTIES OUTPUT_NAME tanhd)
target_link_libraries(tanhd_program PRIVATE serve)
