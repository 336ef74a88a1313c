// Arithmetic on a channel's sums, [word][cell]: signed whole numbers, with the lowest word first.
#include "dialect/dialect.h"

INLINE void add_cells(u64 *restrict total, i64 stride, const u64 *restrict part, i64 words,
                      i64 cells) {
  for (i64 cell = 0; cell < cells; cell++) {
    u64 carry = 0;
    for (i64 k = 0; k < words; k++) {
      const u64 amount = part[k * cells + cell] + carry, sum = total[k * stride + cell] + amount;
      carry = (amount < carry) | (sum < amount), total[k * stride + cell] = sum;
    }
  }
}

// The words of `total` lie `stride` apart. With their number a constant, the loop is vectorised.
void add_words(u64 *total, i64 stride, const u64 *part, i64 words, i64 cells) {
  if (words == 1) add_cells(total, stride, part, 1, cells);
  else if (words == 2) add_cells(total, stride, part, 2, cells);
  else add_cells(total, stride, part, words, cells);
}

// A number of two words, of which the higher is not 0, times 2^exponent, correctly rounded.
INLINE double as_double(u64 high, u64 low, i64 exponent) {
  const int zeros = __builtin_clzll(high);
  const u64 top = high << zeros | low >> 1 >> (63 - zeros);
  const double value = (double)(i64)(top >> 1 | (top & 1) | (low << zeros != 0));
  const i64 power = exponent + 65 - zeros;
  if (power < -1022 || power > 1023) return ldexp(value, (int)power);
  const union {
    u64 bits;
    double value;
  } scale = {(u64)(power + 1023) << 52};
  return value * scale.value;
}

// Each sum times 2^exponent, correctly rounded, and so the same however many words hold it.
void words_to_doubles(const u64 *sums, i64 stride, i64 words, i64 cells, i64 exponent,
                      double *values) {
  for (i64 cell = 0; cell < cells; cell++) {
    const bool negative = (i64)sums[(words - 1) * stride + cell] < 0;
    u64 carry = negative, previous = 0, lower = 0;
    u64 high = 0, low = 0;  // the two highest words of the magnitude, and a bit for any below
    i64 place = 0;
    for (i64 k = 0; k < words; k++) {
      const u64 word = (negative ? ~sums[k * stride + cell] : sums[k * stride + cell]) + carry;
      if (word) high = word, low = previous | (lower != 0), place = k - 1;
      carry &= !word, lower |= previous, previous = word;
    }
    const double magnitude = high ? as_double(high, low, exponent + 64 * place) : 0;
    values[cell] = negative ? -magnitude : magnitude;
  }
}

// The other way, dropping what is below 2^exponent.
void doubles_to_words(const double *values, i64 words, i64 cells, i64 exponent, u64 *sums) {
  for (i64 cell = 0; cell < cells; cell++) {
    int power;
    const double fraction = isfinite(values[cell]) ? frexp(values[cell], &power) : (power = 0);
    const i64 digits = (i64)ldexp(fraction, 53);
    for (i64 k = 0; k < words; k++) {
      const i64 shift = power - 53 - exponent - 64 * k;
      sums[k * cells + cell] = shift >= 64  ? 0
                               : shift >= 0 ? (u64)digits << shift
                                            : (u64)(digits >> MIN(-shift, 63));
    }
  }
}
