// Compiled with the include path of one job after another.

#include "check/judgement.hpp"
