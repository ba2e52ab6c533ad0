tanhd_module(ctl
  SOURCES
    channels.c
    command.c
    export.c
    import.c
    model_file.c
    predict.c
    reload.c
    remote.c
    report.c
    status.c
    table_args.c
    train.c
    upload.c
    values.c
    watch.c
    write.c
  USES
    client
    ingest
)

add_executable(tanhctl main.c)
target_link_libraries(tanhctl PRIVATE ctl)
