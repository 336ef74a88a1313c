#define STORAGE_BITS 16
#include "companions/smearing/cpu.h"
