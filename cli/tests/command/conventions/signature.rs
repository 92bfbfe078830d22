//! Seeded signatures, and where their values lie in the buffers.

const SIGNATURES: usize = 40;
const SLOT_BYTES: usize = 64;
/// Struct sizes on both sides of each threshold at which some ABI passes or copies a struct differently.
pub const STRUCTS: [&str; 13] = [
    "sarg(1)",
    "sarg(2)",
    "sarg(3)",
    "sarg(4)",
    "sarg(7)",
    "sarg(8)",
    "sarg(12)",
    "sarg(15)",
    "sarg(16)",
    "sarg(17)",
    "sarg(40)",
    "sarg(72)",
    "sarg(203)",
];
const COMMON: [&str; 8] = ["i8", "i16", "i32", "i64", "f32", "f64", "i32x4", "f64x2"];

/// How many values of each type fill the registers.
const BALLAST_COUNT: usize = 16;

/// A value's type and offset in the buffers.
pub type Value = (&'static str, usize);
pub type Values = Vec<Value>;

pub struct Signature {
    pub convention: &'static str,
    /// How many parameters come before C's `...`, if the function is variadic.
    pub named: Option<usize>,
    /// Whether CLIF passes the others with `%eyot_variadic`.
    pub is_marked: bool,
    pub parameters: Values,
    pub results: Values,
    /// The extra values that the caller and the callee keep live, to check that callee-saved registers are preserved.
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
    let mut random =
        fastrand::Rng::with_seed(std::env::var("EYOT_SEED").map_or(1, |seed| seed.parse().unwrap()));
    let filling = ["i64", if types.contains(&"i32x4") { "i32x4" } else { "f64" }];
    let signature = |index| {
        let mut end = 0;
        let mut place = |ty| {
            let offset = end;
            end += bytes(ty).next_multiple_of(SLOT_BYTES);
            (ty, offset)
        };
        // A signature with few types exhausts one register class while others still have registers.
        let few: Vec<_> = (0..4).map(|_| *random.choice(types).unwrap()).collect();
        let passed = if index % 2 == 0 { types } else { &few };
        let parameters =
            (0..index * 30 / SIGNATURES).map(|_| place(*random.choice(passed).unwrap())).collect();
        let returned: Vec<_> = types.iter().filter(|ty| !STRUCTS.contains(ty)).collect();
        let count = random.usize(..=most_results);
        let results = (0..count).map(|_| place(**random.choice(&returned).unwrap())).collect();
        let ballast = [(); 2].map(|()| filling.repeat(BALLAST_COUNT).into_iter().map(&mut place).collect());
        Signature { convention, named: None, is_marked: false, parameters, results, ballast }
    };
    (0..SIGNATURES).map(signature).collect()
}

/// Signatures for tests of argument placement, which need not check callee-saved registers again.
pub fn without_ballast(convention: &'static str, types: &[&'static str]) -> Vec<Signature> {
    let unloaded = |signature| Signature { ballast: Default::default(), ..signature };
    signatures_of(convention, types, 1).into_iter().map(unloaded).collect()
}

/// Signatures with each of `types` after a growing number of `filler`s, up to and past the last argument register.
pub fn at_every_position(filler: &'static str, types: &[&'static str]) -> Vec<Signature> {
    let signature = |(ty, count): (&'static str, usize)| {
        let list = [vec![filler; count], vec![ty, "i64", filler, ty]].concat();
        let parameters = list.into_iter().zip((0..).step_by(SLOT_BYTES)).collect();
        let (results, ballast) = Default::default();
        Signature { convention: "system_v", named: None, is_marked: false, parameters, results, ballast }
    };
    types.iter().flat_map(|&ty| (3..10).map(move |count| (ty, count))).map(signature).collect()
}

pub fn clif_types(values: &[Value]) -> String {
    let name = |&(ty, _): &Value| if STRUCTS.contains(&ty) { format!("iptr {ty}") } else { ty.to_owned() };
    values.iter().map(name).collect::<Vec<_>>().join(", ")
}

impl Signature {
    pub fn clif(&self) -> String {
        self.clif_with(&self.parameters)
    }

    pub fn clif_with(&self, parameters: &[Value]) -> String {
        let arrow = if self.results.is_empty() { "" } else { "->" };
        format!("({}) {arrow} {} {}", clif_types(parameters), clif_types(&self.results), self.convention)
    }
}
