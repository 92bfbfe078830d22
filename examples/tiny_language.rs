//! A compiler for a small language of 32-bit integers. One front end serves x86-64, ARMv7 and WebAssembly.
//!
//! ```sh
//! cargo run -p eyot --example tiny_language --features all-targets
//! cc primes-x86_64.o -o primes && ./primes
//! arm-linux-gnueabihf-gcc -static primes-armv7.o -o primes && qemu-arm primes
//! node -e 'WebAssembly.instantiate(fs.readFileSync("primes.wasm"), { env: { putchar: code =>
//!     process.stdout.write(String.fromCharCode(code)) } }).then(wasm => wasm.instance.exports.main())'
//! ```

use std::collections::HashMap;
use std::error::Error;

use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use eyot::cranelift_codegen::ir::condcodes::IntCC;
use eyot::cranelift_codegen::ir::types::I32;
use eyot::cranelift_codegen::ir::{AbiParam, InstBuilder, Value};
use eyot::cranelift_module::{FuncId, Linkage, Module};
use eyot::{ObjectModule, Target};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A function returns its last expression. One that is called and not defined is imported.
pub const PRIMES: &str = "
(define (print n) (if (< n 10) 0 (print (/ n 10))) (putchar (+ 48 (% n 10))))
(define (prime n d) (if (< n (* d d)) 1 (if (% n d) (prime n (+ d 1)) 0)))
(define (show n) (print n) (putchar 10))
(define (from n) (if (prime n 2) (show n) 0) (if (< n 30) (from (+ n 1)) 0))
(define (main) (from 2))";

#[derive(Debug)]
enum Form<'a> {
    Word(&'a str),
    List(Vec<Form<'a>>),
}

fn parse(source: &str) -> Result<Vec<Form<'_>>> {
    let mut open = vec![Vec::new()];
    for piece in source.split_inclusive(['(', ')']) {
        let words = piece.trim_end_matches(['(', ')']).split_whitespace();
        open.last_mut().ok_or("too many `)`")?.extend(words.map(Form::Word));
        if piece.ends_with('(') {
            open.push(Vec::new());
        } else if let Some(list) = open.pop_if(|_| piece.ends_with(')')) {
            open.last_mut().ok_or("too many `)`")?.push(Form::List(list));
        }
    }
    Ok(open.pop().filter(|_| open.is_empty()).ok_or("a `(` is not closed")?)
}

fn declare(module: &mut dyn Module, name: &str, linkage: Linkage, arity: usize) -> Result<FuncId> {
    let mut signature = module.make_signature();
    signature.params = vec![AbiParam::new(I32); arity];
    signature.returns = vec![AbiParam::new(I32)];
    Ok(module.declare_function(name, linkage, &signature)?)
}

struct Translator<'a> {
    module: &'a mut dyn Module,
    builder: FunctionBuilder<'a>,
    variables: HashMap<&'a str, Value>,
}

impl Translator<'_> {
    fn value(&mut self, form: &Form) -> Result<Value> {
        let list = match form {
            Form::Word(word) if self.variables.contains_key(word) => return Ok(self.variables[word]),
            Form::Word(word) => {
                let number: i32 =
                    word.parse().map_err(|_| format!("`{word}` is not a parameter or a number"))?;
                return Ok(self.builder.ins().iconst(I32, i64::from(number)));
            }
            Form::List(list) => list,
        };
        match &list[..] {
            [Form::Word("if"), condition, then, otherwise] => self.choice(condition, [then, otherwise]),
            [Form::Word(name), operands @ ..] => {
                let operands =
                    operands.iter().map(|operand| self.value(operand)).collect::<Result<Vec<_>>>()?;
                self.apply(name, &operands)
            }
            _ => Err(format!("cannot evaluate {form:?}").into()),
        }
    }

    fn choice(&mut self, condition: &Form, arms: [&Form; 2]) -> Result<Value> {
        let [then, otherwise, join] = [(); 3].map(|()| self.builder.create_block());
        let condition = self.value(condition)?;
        self.builder.ins().brif(condition, then, &[], otherwise, &[]);
        for (block, arm) in [then, otherwise].into_iter().zip(arms) {
            self.builder.switch_to_block(block);
            let value = self.value(arm)?;
            self.builder.ins().jump(join, &[value.into()]);
        }
        self.builder.switch_to_block(join);
        Ok(self.builder.append_block_param(join, I32))
    }

    fn apply(&mut self, name: &str, operands: &[Value]) -> Result<Value> {
        Ok(match (name, operands) {
            ("+", &[x, y]) => self.builder.ins().iadd(x, y),
            ("-", &[x, y]) => self.builder.ins().isub(x, y),
            ("*", &[x, y]) => self.builder.ins().imul(x, y),
            ("/", &[x, y]) => self.builder.ins().sdiv(x, y),
            ("%", &[x, y]) => self.builder.ins().srem(x, y),
            ("<", &[x, y]) => {
                let is_less = self.builder.ins().icmp(IntCC::SignedLessThan, x, y);
                self.builder.ins().uextend(I32, is_less)
            }
            _ => {
                let id = declare(self.module, name, Linkage::Import, operands.len())?;
                let callee = self.module.declare_func_in_func(id, self.builder.func);
                let call = self.builder.ins().call(callee, operands);
                self.builder.inst_results(call)[0]
            }
        })
    }
}

fn define(module: &mut dyn Module, form: &Form) -> Result<()> {
    let malformed = || format!("expected (define (NAME PARAMETER…) EXPRESSION…), and found {form:?}");
    let Form::List(list) = form else { return Err(malformed().into()) };
    let [Form::Word("define"), Form::List(head), body @ ..] = &list[..] else {
        return Err(malformed().into());
    };
    let names = head.iter().map(|form| if let Form::Word(word) = form { Some(*word) } else { None });
    let names: Vec<&str> = names.collect::<Option<_>>().ok_or_else(malformed)?;
    let (&name, parameters) = names.split_first().ok_or_else(malformed)?;
    let id = declare(
        module,
        name,
        if name == "main" { Linkage::Export } else { Linkage::Local },
        parameters.len(),
    )?;

    let (mut context, mut scratch, config) =
        (module.make_context(), FunctionBuilderContext::new(), module.target_config());
    context.func.signature = module.declarations().get_function_decl(id).signature.clone();
    let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let variables = parameters.iter().copied().zip(builder.block_params(entry).to_vec()).collect();
    let mut translator = Translator { module, builder, variables };
    let values = body.iter().map(|form| translator.value(form)).collect::<Result<Vec<_>>>()?;
    let mut builder = translator.builder;
    builder.ins().return_(&[*values.last().ok_or_else(malformed)?]);
    builder.seal_all_blocks();
    builder.finalize(config);
    Ok(module.define_function(id, &mut context)?)
}

/// An object file, or for `wasm32` a module.
pub fn compile(source: &str, target: &Target) -> Result<Vec<u8>> {
    let mut module = ObjectModule::new(target);
    parse(source)?.iter().try_for_each(|form| define(&mut module, form))?;
    Ok(module.finish()?)
}

fn main() -> Result<()> {
    let outputs = [
        ("x86_64 x86-64-v3 is_pic", "primes-x86_64.o"),
        ("armv7 is_pic", "primes-armv7.o"),
        ("wasm32", "primes.wasm"),
    ];
    for (target, file) in outputs {
        std::fs::write(file, compile(PRIMES, &target.parse()?)?)?;
        println!("wrote {file}");
    }
    Ok(())
}
