// GPU work whose counts, shapes and durations are known. known_work.py says what a trace of it must hold.
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstdlib>
#include <thread>

#define CHECK(call) check(call, #call)

static void check(cudaError_t result, const char *call)
{
    if (result != cudaSuccess) {
        fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(result));
        exit(1);
    }
}

__device__ static unsigned long long gpu_time()
{
    unsigned long long time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

__global__ void spin(long nanoseconds)
{
    for (unsigned long long start = gpu_time(); gpu_time() - start < (unsigned long long)nanoseconds;)
        continue;
}

template <int N> __global__ void shaped(float *data)
{
    __shared__ float fixed[N];
    extern __shared__ float dynamic[];
    fixed[threadIdx.x] = dynamic[threadIdx.x % 6] = data[threadIdx.x];
    __syncthreads();
    data[threadIdx.x] = fixed[N - 1 - threadIdx.x] + dynamic[0];
}

__global__ void in_graph()
{
}

__global__ void from_thread()
{
}

int main()
{
    const size_t bytes = 1 << 20;
    float *host = (float *)calloc(bytes, 1), *device;
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    CHECK(cudaMalloc(&device, 64 * bytes));
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < 3; i++)
        in_graph<<<1, 1, 0, stream>>>();
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiateWithFlags(&replay, graph, 0));

    for (int step = 0; step < 12; step++) {
        nvtxRangePushA("step");
        CHECK(cudaMemcpy(device, host, bytes, cudaMemcpyHostToDevice));
        CHECK(cudaMemset(device, 0, 4096));
        shaped<250><<<dim3(4, 3, 2), dim3(128, 2, 1), 24>>>(device);
        CHECK(cudaMemcpy(host, device, 256, cudaMemcpyDeviceToHost));
        CHECK(cudaGraphLaunch(replay, stream));
        std::thread([] { from_thread<<<1, 1>>>(); }).join();
        // Still running when its step, and so its window, ends.
        nvtxRangePushA("tail");
        spin<<<1, 1>>>(5000000);
        nvtxRangePop();
        nvtxRangePop();
    }
    CHECK(cudaDeviceSynchronize());
    return 0;
}
