#pragma once

namespace verbena {

// A protection domain is nothing but an identity: a QP may use the MRs that share its PD.
struct Pd {};

}  // namespace verbena
