tanhd_module(ctl
  SOURCES
    bench.c
    channels.c
    command.c
    doctor.c
    export.c
    fit.c
    import.c
    kernel_cache.c
    model_file.c
    offline.c
    predict.c
    reload.c
    remote.c
    report.c
    rows.c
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
    measure
    trainer
)

add_executable(tanhctl main.c)
target_link_libraries(tanhctl PRIVATE ctl)
