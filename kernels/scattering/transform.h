// What the transform's loops share with Python.
#pragma once
#include "dialect/dialect.h"

#define TERMS 20       // half a cell is π/2 radians at most, and (π/2)^20 / 20! is 3e-15
#define SIDE 18        // samples on each side of a q
#define TAP_DEGREE 15  // of the polynomials that stand for the interpolation's weights
