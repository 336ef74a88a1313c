#define STORAGE_BITS 64
#include "companions/smearing/cpu.h"

void smear_64(const Lattice *lattice, i64 first, i64 stop, double *measures);
int width_64(void);
