//! Writes random kernels for `kernels/prelude.h` whose results C++ fully defines, given wrapping signed arithmetic.

use crate::device::Random;

const INTEGERS: [&str; 8] = ["u32", "i32", "u64", "i64", "u16", "i16", "u8", "i8"];
const FLOATS: [&str; 3] = ["float", "double", "f16"];
const FUNCTIONS: u64 = 3;

/// What C++ leaves undefined is given a meaning here, and each result is cut to its type.
const HELPERS: &str = r#"#include "prelude.h"
#define HELPER template <class T> static FUNCTION inline T
HELPER quotient(T a, T b) { return b == 0 || b == T(-1) ? a : T(a / b); }
HELPER modulo(T a, T b) { return b == 0 || b == T(-1) ? b : T(a % b); }
HELPER left(T a, T b) { return T(u64(a) << (b & (8 * sizeof a - 1))); }
HELPER right(T a, T b) { return T(a >> (b & (8 * sizeof a - 1))); }
HELPER least(T a, T b) { return a < b ? a : b; }
HELPER most(T a, T b) { return a > b ? a : b; }
HELPER apart(T a, T b) { return a > b ? T(a - b) : T(b - a); }
HELPER ones(T a, T b) { return T(__builtin_popcountll(u64(a)) + __builtin_clz(u32(b) | 1)); }
HELPER high(T a, T b) { return T(u64(i64(i32(a)) * i32(b)) >> 32); }
HELPER settled(T a) { volatile T held = a; return held; }
HELPER whole(double a) { return a > -1e9 && a < 1e9 ? T(i32(a)) : T(7); }
"#;

struct Writer {
    random: Random,
    /// Whether the code is a kernel's, and so has arrays and may call functions.
    in_kernel: bool,
}

impl Writer {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.below(choices.len() as u64) as usize]
    }

    fn any_type(&mut self) -> &'static str {
        if self.random.below(3) == 0 { self.pick(&FLOATS) } else { self.pick(&INTEGERS) }
    }

    /// There are two variables of each type, and a third that is the same in all lanes.
    fn leaf(&mut self, ty: &str, uniform: bool) -> String {
        match self.random.below(6) {
            0 if FLOATS.contains(&ty) => {
                format!("{ty}({})", self.pick(&["0.5", "-1.0", "4.0", "0.1", "-37.25", "0.0"]))
            }
            0 => format!("{ty}({}ull)", self.random.next() >> self.random.below(64)),
            _ => format!("{ty}_{}", if uniform { 2 } else { self.random.below(3) }),
        }
    }

    fn condition(&mut self, depth: u32, uniform: bool) -> String {
        let ty: &str = self.any_type();
        let test: &str = self.pick(&["<", "<=", ">", ">=", "<", ">", "==", "!="]);
        let first: String = format!("{} {test} {}", self.value(ty, depth, uniform), self.value(ty, depth, uniform));
        match self.random.below(4) {
            0 => format!("({first} {} !({}))", self.pick(&["&&", "||"]), self.condition(0, uniform)),
            _ => first,
        }
    }

    fn value(&mut self, ty: &'static str, depth: u32, uniform: bool) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(ty, uniform) };
        let uniform: bool = uniform || self.random.below(8) == 0;
        let mut operand = || self.value(ty, depth, uniform);
        let a: String = operand();
        let b: String = operand();
        let float: bool = FLOATS.contains(&ty);
        let text: String = match self.random.below(12) {
            0 => format!("{} ? {a} : {b}", self.condition(0, uniform)),
            1 | 2 => {
                let from: &str = self.any_type();
                let other: String = self.value(from, depth, uniform);
                match (FLOATS.contains(&from), float) {
                    (true, false) => format!("{a} ^ whole<{ty}>({other})"),
                    // Compilers narrow a double or a long to a half in one step or in two.
                    _ if ty == "f16" => format!("{a} + f16(settled(float({other})))"),
                    _ => format!("{a} + {ty}({other})"),
                }
            }
            3 if ty == "float" => format!("__builtin_fmaf({a}, {b}, {})", self.leaf(ty, uniform)),
            3 if ty == "double" => format!("__builtin_fma({a}, {b}, {})", self.leaf(ty, uniform)),
            4 if float => format!("{a} - {ty}(__builtin_{}({b}))", self.pick(&["fabs", "floor", "trunc", "rint"])),
            5 if float => format!("{}({a}, {b})", self.pick(&["least", "most", "apart"])),
            _ if float => format!("{a} {} {b}", self.pick(&["+", "-", "*", "/", "* -"])),
            3..=6 => {
                let helpers = ["quotient", "modulo", "left", "right", "least", "most", "apart", "ones", "high"];
                format!("{}({a}, {b})", self.pick(&helpers))
            }
            7 if self.in_kernel && !uniform => format!("{a} + own[u32({b}) % 24]"),
            _ => format!("{a} {} {b}", self.pick(&["+", "-", "*", "^", "^", "&", "|", "& ~"])),
        };
        format!("{ty}({text})")
    }

    fn block(&mut self, depth: u32) -> String {
        (0..=self.random.below(2)).map(|_| self.statement(depth)).collect()
    }

    fn statement(&mut self, depth: u32) -> String {
        let uniform: bool = self.random.below(4) == 0;
        let ty: &str = self.any_type();
        let variable: u64 = self.random.below(2);
        match self.random.below(10) {
            0 | 1 if depth > 0 => {
                let condition: String = self.condition(1, uniform);
                format!("if ({condition}) {{\n{}}} else {{\n{}}}\n", self.block(depth - 1), self.block(depth - 1))
            }
            2 if depth > 0 => {
                let count: String = self.value("u32", 1, uniform);
                let body: String = self.block(depth - 1);
                let exit: String = format!("if ({}) {};", self.condition(0, false), self.pick(&["break", "continue"]));
                format!("for (u32 i = {count} % 6; i > 0; i--) {{\n{body}{exit}\nu32_{variable} += i;\n}}\n")
            }
            3 if self.in_kernel => {
                format!("own[{} % 24] = {};\n", self.value("u32", 1, uniform), self.value("u32", 2, false))
            }
            4 if self.in_kernel => {
                let function = self.random.below(FUNCTIONS);
                let argument = self.value("u64", 1, false);
                format!("u64_{variable} ^= function{function}({argument}, u64_0, u64_2);\n")
            }
            _ => format!("{ty}_{variable} = {};\n", self.value(ty, 3, false)),
        }
    }

    /// Declares every variable from the words `a`, `b` and `c`, of which the last is the same in all lanes.
    fn variables(&mut self) -> String {
        let mut text = String::new();
        for (index, word) in ["a", "b", "c"].into_iter().enumerate() {
            for ty in INTEGERS {
                text += &format!("{ty} {ty}_{index} = {word} >> {};\n", self.random.below(9));
            }
            text += &format!("float float_{index} = i32({word}) * 0x1p-20f;\n");
            text += &format!("double double_{index} = i64({word}) * 0x1p-50;\n");
            text += &format!("f16 f16_{index} = i8({word} >> 3);\n");
        }
        text
    }

    fn function(&mut self, number: u64) -> String {
        self.in_kernel = false;
        let body: String = self.variables() + &self.block(2) + &self.block(1);
        let result: String = self.value("u64", 3, false);
        format!(
            "__attribute__((noinline)) FUNCTION u64 function{number}(u64 a, u64 b, u64 c) {{\n{body}return {result};\n}}\n"
        )
    }

    fn kernel(&mut self, number: u64) -> String {
        self.in_kernel = true;
        let mut text: String =
            format!("KERNEL(random{number}) {{\nu64 a = in[0] ^ in[2], b = in[1], c = all[3] ^ all[5];\n");
        text += &self.variables();
        text += "u32 own[24];\nfor (u32 i = 0; i < 24; i++) own[i] = in[3] >> i;\n__shared__ u64 shared[WORKGROUP];\n";
        for _ in 0..12 {
            let ty: &str = self.any_type();
            text += &format!("{}out << {};\n", self.statement(2), self.value(ty, 2, false));
            if self.random.below(6) == 0 {
                let value = self.value("u64", 1, false);
                let other = self.value("u32", 1, false);
                text += &format!("shared[id] = {value};\n__syncthreads();\n");
                text += &format!("u64_1 += shared[{other} % WORKGROUP];\n__syncthreads();\n");
            }
        }
        for ty in INTEGERS.into_iter().chain(FLOATS) {
            text += &format!("out << {ty}_0 << {ty}_1;\n");
        }
        text + "}\n"
    }
}

/// A source file with `kernels` kernels.
pub fn source(seed: u64, kernels: u64) -> String {
    let mut writer = Writer { random: Random(seed), in_kernel: false };
    let functions: String = (0..FUNCTIONS).map(|number| writer.function(number)).collect();
    let kernels: String = (0..kernels).map(|number| writer.kernel(number)).collect();
    format!("{HELPERS}{functions}{kernels}")
}
