// Arithmetic in each rounding mode, against the CPU's in the same mode.
#include "prelude.h"

// Assembly keeps either compiler from moving an operation across a change of mode.
#ifdef __HIP__
template <int MODE> FUNCTION void round_by() {
    asm volatile("s_nop 1\ns_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 4), %0\ns_nop 1" ::"n"(MODE * 5));
}
#define UNARY(T, op, cpu, a) [&] { T r; asm volatile(op " %0, %1" : "=v"(r) : "v"(a)); return r; }()
#define BINARY(T, op, cpu, a, b) [&] { T r; asm volatile(op " %0, %1, %2" : "=v"(r) : "v"(a), "v"(b)); return r; }()
#define FUSED(T, op, a, b, c) [&] { T r; asm volatile(op " %0, %1, %2, %3" : "=v"(r) : "v"(a), "v"(b), "v"(c)); return r; }()
#else
#include <fenv.h>
template <int MODE> void round_by() { fesetround((int[]){FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}[MODE]); }
#define HELD(value) ({ volatile auto held = (value); held; })
#define UNARY(T, op, cpu, a) HELD(T(HELD(a)))
#define BINARY(T, op, cpu, a, b) HELD(cpu(HELD(a), HELD(b)))
#define FUSED(T, op, a, b, c) HELD(fma(HELD(a), HELD(b), HELD(c)))
#define ADD(a, b) (a + b)
#define SUBTRACT(a, b) (a - b)
#define MULTIPLY(a, b) (a * b)
#endif

template <int MODE> FUNCTION void singles(const u64 *in, Out &out) {
    float a = as<float>(u32(in[0])), b = as<float>(u32(in[1])), c = as<float>(u32(in[2]));
    i32 n = in[3] >> 32, scale = n % 200;
    round_by<MODE>();
    float product = BINARY(float, "v_mul_f32", MULTIPLY, a, b);
    out << product << BINARY(float, "v_add_f32", ADD, a, b) << BINARY(float, "v_sub_f32", SUBTRACT, a, b);
    out << FUSED(float, "v_fma_f32", a, b, c) << FUSED(float, "v_fma_f32", a, b, -product);
    out << BINARY(float, "v_ldexp_f32", ldexp, a, scale);
    out << UNARY(float, "v_cvt_f32_i32", , n) << UNARY(float, "v_cvt_f32_u32", , u32(n));
    round_by<0>();
}

template <int MODE> FUNCTION void doubles(const u64 *in, Out &out) {
    double a = as<double>(in[0]), b = as<double>(in[1]), c = as<double>(in[2]);
    i32 scale = i32(in[3] >> 30) % 1200;
    round_by<MODE>();
    double product = BINARY(double, "v_mul_f64", MULTIPLY, a, b);
    out << product << BINARY(double, "v_add_f64", ADD, a, b) << BINARY(double, "v_ldexp_f64", ldexp, a, scale);
    out << FUSED(double, "v_fma_f64", a, b, c) << FUSED(double, "v_fma_f64", a, b, -product);
    out << UNARY(float, "v_cvt_f32_f64", , a);
    round_by<0>();
}

KERNEL(rounding_f32) { singles<1>(in, out), singles<2>(in, out), singles<3>(in, out); }
KERNEL(rounding_f64) { doubles<1>(in, out), doubles<2>(in, out), doubles<3>(in, out); }
