verbena_module(engine
  SOURCES addressing.cpp config.cpp connection_manager.cpp connector.cpp control.cpp
          counter_report.cpp dpdk_options.cpp engine.cpp event_queue.cpp explainer.cpp
          fault_option.cpp gsi.cpp host.cpp incidents.cpp inventory.cpp limits_option.cpp
          multicast.cpp option_text.cpp port.cpp port_monitor.cpp qp_numbers.cpp registrar.cpp
          xrc.cpp
  USES verbena::cm verbena::progress PkgConfig::nl_route nlohmann_json::nlohmann_json)
