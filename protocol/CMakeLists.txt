tanhd_module(protocol USES evaluate modbus_map)
