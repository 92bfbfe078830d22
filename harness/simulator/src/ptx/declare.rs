//! Reads the declarations of a module.

use rustc_hash::FxHashMap;

use super::body::Body;
use super::declaration::Declaration;
use super::program::{Function, Patch, Symbol, fits};
use super::tokens::Tokens;
use super::types::Type;
use super::{Module, SHARED_LIMIT, SHARED_START};
use crate::Stop;

pub fn module(text: &str) -> Result<Module, Stop> {
    let mut module = Module::default();
    let mut tokens = Tokens::new(text);
    let mut known_forms = FxHashMap::default();
    tokens.expect(".version")?;
    tokens.take();
    tokens.expect(".target")?;
    while !tokens.take().is_empty() && tokens.eat(",") {}
    tokens.expect(".address_size")?;
    tokens.expect("64")?;
    while !tokens.next.is_empty() {
        let is_external = tokens.eat(".extern");
        _ = is_external || tokens.eat(".visible") || tokens.eat(".weak") || tokens.eat(".common");
        let directive = tokens;
        match tokens.take() {
            ".global" | ".const" => variable(&mut module, &mut tokens, is_external)?,
            ".shared" => {
                let (name, symbol) = shared_variable(&mut module, &mut tokens, is_external)?;
                if module.symbols.insert(name.into(), symbol).is_some() {
                    return tokens.broken(format_args!("`{name}` is defined twice"));
                }
            }
            kind @ (".entry" | ".func") => {
                function(Body::new(&mut module, &mut tokens, &mut known_forms), kind == ".entry")?;
            }
            ".pragma" => tokens.skip_statement()?,
            ".file" => tokens.skip_line(),
            _ => return directive.expected("a function or a global variable"),
        }
    }
    Ok(module)
}

fn function(mut body: Body, is_kernel: bool) -> Result<(), Stop> {
    body.function.results = body.parameters()?;
    let name = body.tokens.name()?;
    body.function.parameters = body.parameters()?;
    // The first parameter's address is a multiple of 16 that varies with the GPU, and `ptxas` aligns addresses.
    if is_kernel && body.function.frame_alignment > 16 {
        return body.tokens.broken(format_args!(
            "`{name}` aligns a parameter to more than 16 bytes, so its offset varies with the GPU"
        ));
    }
    (body.function.name, body.function.is_kernel) = (name.into(), is_kernel);
    // Skip the directives here, which only tune performance.
    while !matches!(body.tokens.next, "{" | ";" | "") {
        body.tokens.take();
    }
    let (new, functions) = (&body.function, &mut body.module.functions);
    let fresh = Symbol::Function(functions.len() as u32);
    let Symbol::Function(index) = *body.module.symbols.entry(name.into()).or_insert(fresh) else {
        return body.tokens.broken(format_args!("`{name}` is already a variable"));
    };
    match functions.get(index as usize) {
        None => {
            let (parameters, results) = (new.parameters.clone(), new.results.clone());
            functions.push(Function { name: name.into(), parameters, results, ..Function::default() });
        }
        Some(old) if old.is_defined && body.tokens.next == "{" => {
            return body.tokens.broken(format_args!("`{name}` is defined twice"));
        }
        Some(old) if fits(&new.parameters, &old.parameters) && fits(&new.results, &old.results) => {}
        Some(_) => return body.tokens.broken(format_args!("`{name}` differs from its prototype")),
    }
    if !body.tokens.eat(";") {
        body.statements()?;
        body.module.functions[index as usize] = Function { is_defined: true, ..body.function };
    }
    Ok(())
}

pub fn shared_variable<'a>(
    module: &mut Module,
    tokens: &mut Tokens<'a>,
    is_external: bool,
) -> Result<(&'a str, Symbol), Stop> {
    let Declaration { name, alignment, size, .. } = Declaration::read(tokens)?;
    tokens.expect(";")?;
    let address = (SHARED_START + module.static_shared_bytes).next_multiple_of(alignment);
    // The limit is for one kernel, and all the kernels of a module share this layout.
    if size.max(alignment) > SHARED_LIMIT || address > 64 * SHARED_LIMIT {
        return tokens.broken(format_args!("`{name}` does not fit in shared memory"));
    }
    if is_external {
        module.dynamic_shared_alignment = module.dynamic_shared_alignment.max(alignment);
        return Ok((name, Symbol::DynamicShared));
    }
    module.static_shared_bytes = address + size - SHARED_START;
    Ok((name, Symbol::Shared(address)))
}

fn variable(module: &mut Module, tokens: &mut Tokens, is_external: bool) -> Result<(), Stop> {
    let Declaration { name, ty, alignment, size } = Declaration::read(tokens)?;
    // The gap makes an overrun fault. An odd multiple of the alignment gives no more alignment than was declared.
    let end = module.variables.last().map_or(0, |(offset, size, _)| offset + *size as u64 + 64);
    let offset = end.next_multiple_of(alignment.into()) | u64::from(alignment);
    let Ok(short_offset) = u32::try_from(offset) else { return tokens.broken("the variables are too large") };
    let symbol = if is_external { Symbol::External } else { Symbol::Variable(short_offset) };
    if !matches!(module.symbols.insert(name.into(), symbol), None | Some(Symbol::External)) {
        return tokens.broken(format_args!("`{name}` is defined twice"));
    }
    let mut contents = Vec::new();
    if tokens.eat("=") {
        let is_list = tokens.eat("{");
        loop {
            let value = element(module, tokens, ty, offset + contents.len() as u64)?;
            contents.extend(value.to_le_bytes().iter().take(ty.bits as usize / 8));
            if !is_list || !tokens.eat(",") {
                break;
            }
        }
        if is_list {
            tokens.expect("}")?;
        }
    }
    if size != 0 && contents.len() > size as usize {
        return tokens.broken(format_args!("the initializer of `{name}` is too long"));
    }
    if !is_external {
        module.variables.push((offset, contents.len().max(size as usize), contents));
    }
    tokens.expect(";")
}

/// One element of an initializer: a constant, an address, or a byte of an address as in `0xFF00(name)`.
fn element(module: &mut Module, tokens: &mut Tokens, ty: Type, offset: u64) -> Result<u64, Stop> {
    let mut ahead = *tokens;
    let mask = ahead.integer().ok().filter(|&mask| mask != 0 && ahead.eat("("));
    match mask {
        Some(_) => *tokens = ahead,
        None if tokens.is_at_number() => return tokens.constant(ty),
        None if ty.bits != 64 => return tokens.broken(format_args!("an address does not fit in {ty}")),
        None => {}
    }
    let is_generic = tokens.eat("generic") && tokens.eat("(");
    let name = tokens.name()?;
    let Some(&symbol) = module.symbols.get(name) else {
        return tokens.broken(format_args!("`{name}` is not declared"));
    };
    if symbol.is_shared() {
        return tokens.broken(format_args!("an initializer cannot hold the address of the shared `{name}`"));
    }
    if is_generic {
        tokens.expect(")")?;
    }
    let (size, shift) = mask.map_or((8, 0), |mask| (1, mask.trailing_zeros()));
    module.patches.push(Patch { offset, size, symbol, addend: tokens.offset()?, shift });
    if mask.is_some() {
        tokens.expect(")")?;
    }
    Ok(0)
}
