tanhd_module(ctl
  SOURCES
    adopt.c
    backtest.c
    bench.c
    channels.c
    command.c
    csv_print.c
    doctor.c
    dump.c
    erase.c
    export.c
    fit.c
    history.c
    import.c
    kernel_cache.c
    model_output.c
    offline.c
    output_file.c
    predict.c
    predict_plan.c predict_span.c
    reload.c
    remote.c
    report.c
    rows.c
    sources.c
    span.c
    status.c
    steer.c
    table_args.c
    train.c
    upload.c
    values.c
    watch.c
    write.c
  USES
    backtest
    client
    ingest
    measure
    trainer
)

add_executable(tanhctl main.c)
target_link_libraries(tanhctl PRIVATE ctl)
