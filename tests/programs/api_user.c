/* Uses every call of the C API, as a program linked to the library does. */
#include <math.h>
#include <stdio.h>
#include <tracegather.h>

int main(void)
{
    for (int step = 0; step < 4; step++) {
        tracegather_step();
        uint64_t request = tracegather_range_start("request");
        tracegather_push("solve");
        tracegather_counter("residual", step == 3 ? NAN : 1.0 / (1 << step));
        tracegather_range_end(request);
        tracegather_mark(NULL);
        tracegather_pop();
    }
    tracegather_pop(); /* This pop has no push. */
    printf("flush %d\n", tracegather_flush());
    return 0;
}
