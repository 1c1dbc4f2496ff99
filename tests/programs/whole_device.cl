// Compiled to SPIR-V by the test. The translator makes specialization constants of these calls.
#define SPECIALIZED(type) type __attribute__((overloadable)) __spirv_SpecConstant(int, type);
SPECIALIZED(bool) SPECIALIZED(char) SPECIALIZED(int) SPECIALIZED(long)

kernel void constants(global int *out) {
    out[0] = __spirv_SpecConstant(1, (bool)false);
    out[1] = __spirv_SpecConstant(2, (char)2);
    out[2] = __spirv_SpecConstant(3, 3);
    out[3] = __spirv_SpecConstant(4, 4L) >> 32;
}

typedef struct { int a, b, c; } Triple;

kernel void kinds(global int *out, constant int *in, local int *scratch, short small, int3 vector,
                  Triple triple, read_only image2d_t image, sampler_t sampler) {
    *scratch = *in;
    barrier(CLK_LOCAL_MEM_FENCE);
    *out = *scratch + small + vector.z + triple.c + read_imagei(image, sampler, (int2)0).y;
}

kernel void speak(global int *out) { printf("said %d\n", *out); }
