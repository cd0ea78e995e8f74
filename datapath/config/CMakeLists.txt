verbena_module(config
  SOURCES config.cpp dpdk_options.cpp fault_option.cpp limits_option.cpp option_text.cpp
  USES verbena::link)
