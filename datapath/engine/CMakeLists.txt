verbena_module(engine
  SOURCES addressing.cpp background.cpp config.cpp connection_manager.cpp control.cpp
          counter_report.cpp dpdk_options.cpp engine.cpp event_queue.cpp explainer.cpp
          fault_option.cpp gsi.cpp host.cpp incidents.cpp inventory.cpp lane.cpp limits_option.cpp
          multicast.cpp option_text.cpp port.cpp port_monitor.cpp registrar.cpp router.cpp
          switchboard.cpp xrc.cpp
  USES verbena::cm verbena::link verbena::transport
       PkgConfig::nl_route nlohmann_json::nlohmann_json)
