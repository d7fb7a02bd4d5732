// What drivers let pass beyond the standard, and kernels in the wild have come to rely on.

#include "check.h"

typedef struct __attribute__((packed)) { char tag; int values[2]; } tight;
typedef struct { short count; int items[0]; } list;

int old_style(a, b) int a; short b; { return a - b; }

int bucket(int x) {
    switch (x) {
    case -2 ... 1: return 1;
    case 2 ... 4: return 2;
    }
    return 0;
}

TEST(extensions) {
    CHECK(old_style(opaque(5), 2) == 3);
    CHECK(bucket(opaque(-2)) == 1 && bucket(opaque(4)) == 2 && bucket(opaque(5)) == 0);
    int zero = opaque(0), two = opaque(2);
    CHECK((zero ?: 7) == 7 && (two ?: 0.5f) == 2.0f);
}

TEST(stepping) {
    bool flag = opaque(0);
    CHECK(flag++ == 0 && ++flag == 1 && flag-- == 1 && !flag);
    char bytes[8];
    void *at = bytes;
    at += opaque(4);
    CHECK(at++ == bytes + 4 && --at == bytes + 4 && (at -= 3) == bytes + 1);
}

TEST(layouts) {
    tight packed = {1, {2, 3}};
    packed.values[opaque(1)] += 0x01020300;
    CHECK(sizeof packed == 9 && packed.values[0] == 2 && packed.values[1] == 0x01020303);
    int storage[] = {0, 10, 20};
    list *numbers = (list *)storage;
    numbers->items[0] += opaque(1);
    CHECK(sizeof(list) == 4 && storage[1] == 11 && numbers->items[opaque(1)] == 20);
}
