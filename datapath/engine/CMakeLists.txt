verbena_module(engine
  SOURCES addressing.cpp background.cpp config.cpp connection_manager.cpp counter_report.cpp
          engine.cpp event_queue.cpp gsi.cpp host.cpp lane.cpp limits_option.cpp multicast.cpp
          port.cpp port_monitor.cpp registrar.cpp router.cpp switchboard.cpp xrc.cpp
  USES verbena::cm verbena::link verbena::transport
       PkgConfig::nl_route nlohmann_json::nlohmann_json)
