tanhd_module(features USES base PkgConfig::jansson)
