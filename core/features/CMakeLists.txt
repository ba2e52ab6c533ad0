tanhd_module(features USES base expression PkgConfig::jansson)
