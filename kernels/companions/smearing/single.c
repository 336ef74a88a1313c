#define STORAGE_BITS 32
#include "companions/smearing/cpu.h"

void smear_32(const Lattice *lattice, i64 first, i64 stop, double *measures);
int width_32(void);
