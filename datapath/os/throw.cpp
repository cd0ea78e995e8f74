// AddressSanitizer wraps the function behind `throw`, and looks for the real one only at start-up.
// In a C program that is before we bring libstdc++ in, so our first exception would abort it. Our
// libraries therefore have their own copy of the symbol, which leads straight to libstdc++'s.

#include <dlfcn.h>

namespace verbena::os {

void throw_directly(void* exception, void* type, void (*destructor)(void*)) asm("__cxa_throw");

void throw_directly(void* exception, void* type, void (*destructor)(void*)) {
  static const auto real = reinterpret_cast<decltype(&throw_directly)>(
      dlsym(dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD), "__cxa_throw"));
  real(exception, type, destructor);
}

}  // namespace verbena::os
