tanhd_module(ingest USES base)
