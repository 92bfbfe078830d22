//! Seeded signatures, and where their values lie in the buffers.

const SIGNATURES: usize = 40;
const SLOT_BYTES: usize = 64;
pub const STRUCTS: [&str; 2] = ["sarg(40)", "sarg(400)"];
const COMMON: [&str; 8] = ["i8", "i16", "i32", "i64", "f32", "f64", "i32x4", "f64x2"];

/// How many values of each type fill the registers.
const BALLAST_COUNT: usize = 16;

/// Each value's type and offset in the buffers.
pub type Values = Vec<(&'static str, usize)>;

pub struct Signature {
    pub convention: &'static str,
    pub parameters: Values,
    pub results: Values,
    /// The ballast of the caller and of the callee.
    pub ballast: [Values; 2],
}

pub fn bytes(ty: &str) -> usize {
    match ty.strip_prefix("sarg(") {
        Some(size) => size.trim_end_matches(')').parse().unwrap(),
        None => ty[1..].split('x').map(|number| number.parse::<usize>().unwrap()).product::<usize>() / 8,
    }
}

pub fn signatures(convention: &'static str, extra: &[&'static str], most_results: usize) -> Vec<Signature> {
    signatures_of(convention, &[&COMMON, extra].concat(), most_results)
}

pub fn signatures_of(
    convention: &'static str,
    types: &[&'static str],
    most_results: usize,
) -> Vec<Signature> {
    let mut random = fastrand::Rng::with_seed(1);
    let filling = ["i64", if types.contains(&"i32x4") { "i32x4" } else { "f64" }];
    let signature = |index| {
        let mut end = 0;
        let mut place = |ty| {
            let offset = end;
            end += bytes(ty).next_multiple_of(SLOT_BYTES);
            (ty, offset)
        };
        let parameters =
            (0..index * 30 / SIGNATURES).map(|_| place(*random.choice(types).unwrap())).collect();
        let returned: Vec<_> = types.iter().filter(|ty| !STRUCTS.contains(ty) && bytes(ty) <= 32).collect();
        let count = random.usize(..=most_results);
        let results = (0..count).map(|_| place(**random.choice(&returned).unwrap())).collect();
        let ballast = [(); 2].map(|()| filling.repeat(BALLAST_COUNT).into_iter().map(&mut place).collect());
        Signature { convention, parameters, results, ballast }
    };
    (0..SIGNATURES).map(signature).collect()
}

impl Signature {
    pub fn clif(&self) -> String {
        let list = |values: &Values| {
            let name = |&(ty, _): &(&str, _)| {
                if STRUCTS.contains(&ty) { format!("i64 {ty}") } else { ty.to_owned() }
            };
            values.iter().map(name).collect::<Vec<_>>().join(", ")
        };
        let arrow = if self.results.is_empty() { "" } else { "->" };
        format!("({}) {arrow} {} {}", list(&self.parameters), list(&self.results), self.convention)
    }
}
