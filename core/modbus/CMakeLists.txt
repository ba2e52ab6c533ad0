tanhd_module(modbus_map USES base)
tanhd_optional_library(modbus_map MODBUS libmodbus Modbus)
