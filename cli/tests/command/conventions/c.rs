//! Callers and callees in C, and the program that compares the buffers.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::signature::{STRUCTS, Signature, Values, bytes};

impl Signature {
    fn c(&self, index: usize) -> String {
        let mut parameters: Vec<_> =
            self.parameters.iter().map(|&(ty, at)| format!("{} v{at}", c_type(ty))).collect();
        if let Some(named) = self.named {
            parameters.splice(named.., ["...".to_owned()]);
        }
        let result = self.results.first().map_or("void".to_owned(), |&(ty, _)| c_type(ty));
        let abi = if self.convention == "windows_fastcall" { "ms_abi" } else { "" };
        format!("__attribute__(({abi})) {result} callee{index}({})", parameters.join(", "))
    }

    fn c_variable_arguments(&self, named: usize) -> String {
        let ((_, last), rest) = (self.parameters[named - 1], &self.parameters[named..]);
        let prefix = if self.convention == "windows_fastcall" { "__builtin_ms" } else { "__builtin" };
        let take = |&(ty, at): &(&str, _)| format!("{0} v{at} = __builtin_va_arg(list, {0});\n", c_type(ty));
        let taken: String = rest.iter().map(take).collect();
        format!("{prefix}_va_list list; {prefix}_va_start(list, v{last});\n{taken}{prefix}_va_end(list);\n")
    }
}

fn c_type(ty: &str) -> String {
    ty.replace(['(', ')'], "")
}

pub fn c_prelude(signatures: &[Signature]) -> String {
    let mut text = "typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
        typedef float f32; typedef double f64;
        #ifdef __FLT16_MAX__
        typedef _Float16 f16;
        #else
        typedef short f16;
        #endif
        #if defined __APPLE__ || defined _MSC_VER
        typedef __int128 i128;
        #elif defined __x86_64__ || defined __powerpc__
        typedef __int128 i128; typedef __float128 f128;
        #elif defined __LP64__ || defined __wasm__
        typedef __int128 i128; typedef long double f128;
        #endif
        #pragma GCC diagnostic ignored \"-Wvarargs\"
        extern _Alignas(64) unsigned char given[], seen[];\n"
        .to_owned();
    let values = signatures.iter().flat_map(|it| [&it.parameters, &it.results, &it.ballast[0]]).flatten();
    for ty in values.map(|&(ty, _)| ty).collect::<BTreeSet<_>>() {
        let (name, bytes) = (c_type(ty), bytes(ty));
        if let Some((lane, _)) = ty.split_once('x') {
            writeln!(text, "typedef {lane} {name} __attribute__((vector_size({bytes})));").unwrap();
        } else if STRUCTS.contains(&ty) {
            let field = ["__INTPTR_TYPE__", "int", "char"]
                [[8, 4, 1].iter().position(|size| bytes % size == 0).unwrap()];
            writeln!(text, "typedef struct {{ {field} fields[{bytes} / sizeof({field})]; }} {name};")
                .unwrap();
        }
    }
    text
}

fn c_loads(values: &Values) -> String {
    values.iter().map(|&(ty, at)| format!("{0} v{at} = *({0} *)(given + {at});\n", c_type(ty))).collect()
}

fn c_stores(values: &Values) -> String {
    values.iter().map(|&(ty, at)| format!("*({} *)(seen + {at}) = v{at};\n", c_type(ty))).collect()
}

pub fn c_caller(index: usize, signature: &Signature) -> String {
    let Signature { parameters, results, ballast: [ballast, _], .. } = signature;
    let assigned = results.first().map_or(String::new(), |&(ty, at)| format!("{ty} v{at} = "));
    let arguments: Vec<_> = parameters.iter().map(|(_, at)| format!("v{at}")).collect();
    let call = format!("{assigned}callee{index}({});\n", arguments.join(", "));
    let body = c_loads(ballast) + &c_loads(parameters) + &call + &c_stores(results) + &c_stores(ballast);
    format!("{};\nvoid caller{index}(void) {{\n{body}}}\n", signature.c(index))
}

pub fn c_callee(index: usize, signature: &Signature) -> String {
    let Signature { parameters, results, ballast: [_, ballast], .. } = signature;
    let taken = signature.named.map_or(String::new(), |named| signature.c_variable_arguments(named));
    let body = taken + &c_loads(ballast) + &c_stores(parameters) + &c_stores(ballast) + &c_loads(results);
    let result = results.first().map_or(String::new(), |(_, at)| format!("v{at}"));
    format!("{} {{\n{body}return {result};\n}}\n", signature.c(index))
}

pub fn c_main(signatures: &[Signature]) -> String {
    let mut text = "int puts(const char *);
        _Alignas(64) unsigned char given[32768], seen[32768];
        static void run(void (*caller)(void)) {
            static unsigned state = 1;
            for (int i = 0; i < sizeof given; i++) seen[i] = ~(given[i] = (state = state * 69069 + 1) >> 24);
            caller();
        }
        __attribute__((noinline)) static void check(const char *what, const char *problem, int at, int bytes) {
            while (bytes && given[at] == seen[at]) at++, bytes--;
            if (bytes) puts(what), puts(problem);
        }
        int main(void) {\n"
        .to_owned();
    for (index, signature) in signatures.iter().enumerate() {
        writeln!(text, "void caller{index}(void); run(caller{index});").unwrap();
        writeln!(text, "const char *name{index} = \"{}\";", signature.clif()).unwrap();
        let values = [&signature.parameters, &signature.results].into_iter().chain(&signature.ballast);
        for &(ty, at) in values.flatten() {
            writeln!(text, "check(name{index}, \"the {ty} at {at} differs\", {at}, {});", bytes(ty)).unwrap();
        }
    }
    text + "puts(\"done\");\nreturn 0;\n}\n"
}
