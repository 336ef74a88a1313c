// Arithmetic on a channel's sums, [word][cell]: signed whole numbers, with the lowest word first.
#include "dialect/dialect.h"

void add_words(u64 *total, const u64 *part, i64 words, i64 cells) {
  for (i64 cell = 0; cell < cells; cell++) {
    unsigned __int128 carried = 0;
    for (i64 place = cell; place < words * cells; place += cells) {
      carried = (carried >> 64) + total[place] + part[place];
      total[place] = (u64)carried;
    }
  }
}

// Each sum times 2^exponent, correctly rounded, and so the same however many words hold it.
void words_to_doubles(const u64 *sums, i64 words, i64 cells, i64 exponent, double *values) {
  for (i64 cell = 0; cell < cells; cell++) {
    const bool negative = (i64)sums[(words - 1) * cells + cell] < 0;
    u64 carry = negative, previous = 0, lower = 0;
    unsigned __int128 top = 0;  // the two highest words of the magnitude, and a bit for any below
    i64 place = 0;
    for (i64 k = 0; k < words; k++) {
      const u64 word = (negative ? ~sums[k * cells + cell] : sums[k * cells + cell]) + carry;
      if (word) top = (unsigned __int128)word << 64 | previous | (lower != 0), place = k - 1;
      carry &= !word, lower |= previous, previous = word;
    }
    values[cell] =
        top ? ldexp(negative ? -(double)top : (double)top, (int)(exponent + 64 * place)) : 0;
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
