tanhd_module(publish USES protocol report store)
