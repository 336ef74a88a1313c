#define STORAGE_BITS 64
#include "smearing/cpu.h"
