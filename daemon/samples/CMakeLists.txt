tanhd_module(samples USES config loop protocol store)
