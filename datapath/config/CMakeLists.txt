verbena_module(config
  SOURCES config.cpp dpdk_options.cpp errno_names.cpp
          fault_option.cpp limits_option.cpp option_text.cpp
  USES verbena::link)
