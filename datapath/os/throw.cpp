// AddressSanitizer intercepts __cxa_throw, the function behind `throw`, and looks up the real one
// only at start-up. In a C program libstdc++ is not loaded until we are, so the lookup fails, and
// our first exception would abort the program. Our libraries therefore define their own
// __cxa_throw, which calls the one in libstdc++ directly.

#include <dlfcn.h>

namespace verbena::os {

void throw_directly(void* exception, void* type, void (*destructor)(void*)) asm("__cxa_throw");

void throw_directly(void* exception, void* type, void (*destructor)(void*)) {
  static const auto real = reinterpret_cast<decltype(&throw_directly)>(
      dlsym(dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD), "__cxa_throw"));
  real(exception, type, destructor);
}

}  // namespace verbena::os
