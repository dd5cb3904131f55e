// Sleeps in an OpenMP region of a template's method, below a lambda and the standard library.
#include <algorithm>
#include <unistd.h>

volatile int sink;

namespace physics {
template <int order> struct Pair {
    __attribute__((noinline)) double compute(int count) const
    {
        int cells[] = {count};
#pragma omp parallel num_threads(1)
        std::for_each(cells, cells + 1, [](int) {
            pause(); // lambda
            sink = 1;
        });
        return sink;
    }
};
}

int main(int argc, char **)
{
    return physics::Pair<2>().compute(argc) > 0; // main
}
