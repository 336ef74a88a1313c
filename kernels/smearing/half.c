#define STORAGE_BITS 16
#include "smearing/cpu.h"
