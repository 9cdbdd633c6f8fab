/* A library whose functions stay in this order, for the symbol tests. */
void abort(void) __attribute__((noreturn));

#ifndef VARIANT
#define VARIANT 1
#endif

static int hidden_helper(int n);

int exported_first(int n) { return hidden_helper(n) + VARIANT; }

/* Stripping removes this name, and leaves the code right after an exported one. */
static int hidden_helper(int n) { return n * n + 7; }

/* Its return address is the first byte of the next function. */
void ends_in_a_call(void) { abort(); }

int after_the_call(int n) { return n - 1; }

int cpp(int n) __asm__("_ZN7mozilla3dom8Document5FlushEi");
int cpp(int n) { return n + 2; }

int rust_legacy(int n) __asm__(
    "_ZN60_$LT$alloc..string..String$u20$as$u20$core..fmt..Display$GT$3fmt17h0123456789abcdefE");
int rust_legacy(int n) { return n + 3; }

int rust_v0(int n) __asm__("_RNvNtCs1234_10glean_core10dispatcher6launch");
int rust_v0(int n) { return n + 4; }
