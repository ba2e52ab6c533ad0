tanhd_module(client SOURCES client.c USES protocol)
