tanhd_module(publish USES models report rpc sources)
