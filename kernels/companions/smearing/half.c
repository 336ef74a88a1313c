#define STORAGE_BITS 16
#include "companions/smearing/cpu.h"

void smear_16(const Lattice *lattice, i64 first, i64 stop, double *measures);
int width_16(void);
