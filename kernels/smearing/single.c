#define STORAGE_BITS 32
#include "smearing/cpu.h"
