tanhd_module(rpc USES loop protocol)
