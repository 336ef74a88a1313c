#define STORAGE_BITS 64
#include "companions/smearing/cpu.h"
