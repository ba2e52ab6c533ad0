tanhd_module(publish USES protocol report sources store)
