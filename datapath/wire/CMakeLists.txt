verbena_module(wire SOURCES address.cpp arp.cpp frame.cpp icrc.cpp mad.cpp packet.cpp
               USES verbena::base Boost::headers PkgConfig::isal)
