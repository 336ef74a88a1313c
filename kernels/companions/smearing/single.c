#define STORAGE_BITS 32
#include "companions/smearing/cpu.h"
