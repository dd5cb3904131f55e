#include "import/json/numbers.h"

#include <string.h>

#include "core/array.h"

/* The value is digits * 10^exponent. */
struct decimal {
    uint64_t digits;
    int64_t exponent;
    bool negative, is_integer;
    int first_lost; /* the first digit that did not fit, or -1 */
};

/* Nearly every number is a plain integer that cannot overflow. */
static inline bool is_small_integer(const char *text, size_t length, int64_t *value)
{
    if (length == 0 || length > 18)
        return false;
    int64_t sum = 0;
    size_t done = 0;
    for (uint64_t word; done + sizeof word <= length; done += sizeof word) {
        const uint64_t ones = UINT64_MAX / 255;
        memcpy(&word, text + done, sizeof word);
        word ^= ones * '0';
        if ((word | (word + ones * 6)) & ones * 0xf0)
            return false;
        /* This combines the eight digits into pairs, then into fours, and then into one number. */
        word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ffU;
        word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffffU;
        sum = sum * 100000000 + (int64_t)((word * 10000 + (word >> 32)) & UINT32_MAX);
    }
    for (; done < length; done++) {
        if (text[done] < '0' || text[done] > '9')
            return false;
        sum = sum * 10 + (text[done] - '0');
    }
    *value = sum;
    return true;
}

static const char *take_digits(const char *at, const char *end, bool fraction, struct decimal *number)
{
    const char *first = at;
    uint64_t digits = number->digits;
    for (; at < end && *at >= '0' && *at <= '9' && digits < UINT64_MAX / 10; at++)
        digits = digits * 10 + (unsigned)(*at - '0');
    number->digits = digits;
    number->exponent -= fraction ? at - first : 0;
    for (; at < end && *at >= '0' && *at <= '9'; at++) {
        unsigned digit = (unsigned)(*at - '0');
        if (number->first_lost < 0 && number->digits <= (UINT64_MAX - digit) / 10) {
            number->digits = number->digits * 10 + digit;
            if (fraction)
                number->exponent--;
        } else {
            number->first_lost = number->first_lost < 0 ? (int)digit : number->first_lost;
            if (!fraction)
                number->exponent++;
        }
    }
    return at;
}

static const char *skip_sign(const char *at, const char *end)
{
    return at < end && (*at == '-' || *at == '+') ? at + 1 : at;
}

static bool parse(const char *at, const char *end, struct decimal *number)
{
    *number = (struct decimal){.negative = at < end && *at == '-', .first_lost = -1};
    at = skip_sign(at, end);
    const char *first = at;
    at = take_digits(at, end, false, number);
    number->is_integer = at == end;
    bool has_point = at < end && *at == '.';
    if (has_point)
        at = take_digits(at + 1, end, true, number);
    if (at - first == (has_point ? 1 : 0))
        return false;
    if (at < end && (*at == 'e' || *at == 'E')) {
        bool negative = ++at < end && *at == '-';
        at = skip_sign(at, end);
        struct decimal power = {.first_lost = -1};
        if (at == end)
            return false;
        at = take_digits(at, end, false, &power);
        number->exponent += (negative ? -1 : 1) * (int64_t)TG_MIN(power.digits, INT32_MAX);
    }
    return at == end;
}

/* This is the fast path for microseconds as profilers write them: whole, or with three decimals. */
static bool is_plain_time(const char *text, size_t length, int64_t *nanoseconds)
{
    int64_t whole, fraction = 0;
    bool has_fraction = length > 4 && text[length - 4] == '.';
    if (!is_small_integer(text, has_fraction ? length - 4 : length, &whole) || whole >= TG_MAX_TIME / 1000 ||
        (has_fraction && !is_small_integer(text + length - 3, 3, &fraction)))
        return false;
    *nanoseconds = 1000 * whole + fraction;
    return true;
}

bool tg_scale_decimal(const char *text, size_t length, int scale, int64_t *value)
{
    if (scale == 0 && is_small_integer(text, length, value))
        return true;
    if (scale == 3 && is_plain_time(text, length, value))
        return true;
    struct decimal number;
    if (!parse(text, text + length, &number))
        return false;
    int64_t power = number.exponent + scale;
    uint64_t digits = number.digits;
    bool rounds_up = number.first_lost >= 5;
    for (; power > 0 && digits > 0; power--, digits *= 10)
        if (digits > TG_MAX_TIME / 10)
            return false;
    for (; power < 0 && (digits > 0 || rounds_up); power++, digits /= 10)
        rounds_up = digits % 10 >= 5;
    if (digits >= TG_MAX_TIME)
        return false;
    *value = (number.negative ? -1 : 1) * (int64_t)(rounds_up ? digits + 1 : digits);
    return true;
}

static double to_real(const char *text, size_t length, const struct decimal *number)
{
    /* Both operands are exact, so the quotient is rounded as strtod would round it. */
    static const double powers[] = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9};
    if (number && number->digits < UINT64_C(1) << 53 && number->exponent <= 0 &&
        -number->exponent < (int64_t)TG_COUNT(powers))
        return (number->negative ? -1.0 : 1.0) * (double)number->digits / powers[-number->exponent];
    char *copy = memcpy(tg_allocate(length + 1, 1), text, length);
    double real = strtod(copy, NULL);
    free(copy);
    return real;
}

void tg_number_to_arg(const char *text, size_t length, struct tg_arg *arg)
{
    arg->type = TG_ARG_INTEGER;
    if (is_small_integer(text, length, &arg->value))
        return;
    struct decimal number;
    bool is_decimal = parse(text, text + length, &number);
    if (is_decimal && number.is_integer && number.first_lost < 0 &&
        (!number.negative || number.digits <= UINT64_C(1) << 63)) {
        arg->type = number.negative || number.digits <= INT64_MAX ? TG_ARG_INTEGER : TG_ARG_UNSIGNED;
        arg->value = (int64_t)(number.negative ? 0 - number.digits : number.digits);
    } else {
        arg->type = TG_ARG_REAL;
        arg->value = tg_real_to_bits(to_real(text, length, is_decimal ? &number : NULL));
    }
}
