#pragma once

#include "wire/address.hpp"

// Once verbena is loaded, every rdma_cm_id uses verbena, even where the kernel would have given it
// a real device. Each of these says so on stderr if that is the case, once in a process.

namespace verbena::provider::rdma_cm {

void explain_if_real_device_has(const wire::Gid& address);
// For an ID that has no address of its own, so that the kernel would go by its routes.
void explain_if_real_device_reaches(const wire::Gid& destination);
// For a listener on the wildcard address.
void explain_if_real_device_is_unheard();

}  // namespace verbena::provider::rdma_cm
