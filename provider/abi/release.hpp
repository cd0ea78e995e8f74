#pragma once

#include <string>

namespace verbena::abi {

// The private layouts change between releases without notice, and a wrong guess would crash the
// program. So these throw an Error that names the release unless its layouts are the ones we have.

// For a file such as libibverbs.so.1.14.44.0, which is release 44.
void check_release(const std::string& file_name);
void check_loaded_release();

}  // namespace verbena::abi
