//! The instructions that the simulator knows, one row each.

use super::meaning::Collective::{Ballot, Shuffle};
use super::meaning::Shuffle::{Butterfly, Down, Index, Up};
use super::meaning::{Action, Meaning, Space};
use super::semantics as does;
use super::types::Type;
use super::{LOCAL_WINDOW, is_local};
use crate::float::{Arithmetic, NEAREST, Round};
use crate::shared::{SHARED_WINDOW, is_shared};
use Action::*;

/// An opcode with its modifiers, such as `cvt.rzi.s32.f32`.
pub struct Form {
    pub text: String,
    pub meaning: Meaning,
}

const INTS: &str = "u16 u32 u64 s16 s32 s64";
const INTS_PACKED: &str = "u16 u32 u64 s16 s32 s64 u16x2 s16x2";
const WIDE: &str = "u32 u64 s32 s64";
const NARROW: &str = "u16 u32 s16 s32";
const WORDS: &str = "u32 s32";
const BITS: &str = "b16 b32 b64";
const WIDE_BITS: &str = "b32 b64";
const LOGIC: &str = "pred b16 b32 b64";
const HALVES: &str = "f16 f16x2";
const SHORT_FLOATS: &str = "f16 f16x2 f32";
const LONG_FLOATS: &str = "f32 f64";
const SCALARS: &str = "b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64";
const MOVED: &str = "pred b16 b32 b64 b128 u16 u32 u64 s16 s32 s64 f32 f64";
const STORED: &str = "b8 b16 b32 b64 b128 u8 u16 u32 u64 s8 s16 s32 s64 f32 f64";
const CONVERTED: &str = "u8 u16 u32 u64 s8 s16 s32 s64 f16 f32 f64";
const FLOATS: &str = "f16 f16x2 f32 f64";

const ROUNDING: &str = "rn rz rm rp";
const CONDITIONS: &str = "lt eq le gt ne ge num nan ltu equ leu gtu neu geu";
const LOADING: &str =
    "global shared local param const v2 v4 weak volatile relaxed acquire cta cluster gpu sys nc ca cg cs cv";
const STORING: &str =
    "global shared local param v2 v4 weak volatile relaxed release cta cluster gpu sys wb cg cs wt";
const ATOMIC: &str = "global shared relaxed acquire release acq_rel cta cluster gpu sys";

/// The name with its required modifiers, its optional modifiers, the choices for each of its types, its operands, and
/// its action.
///
/// Operands before `=` are outputs. `t` has the first type, `f` the second and `w` twice the width; `T` and `F` also
/// allow a wider register. `u` is a u32, `q` a u64, `p` a predicate and `P` one or two predicates. `v` is the data of a
/// load or store, `m` an operand of `mov`, `a` an address, `l` a label and `L` a list of labels. `o` is `t` with an
/// optional predicate.
type Row = (&'static str, &'static [&'static str], &'static [&'static str], &'static str, Action);

#[rustfmt::skip]
const ROWS: &[Row] = &[
    ("add", &[], &[INTS_PACKED], "t=tt", Compute(|x| x.int(0) + x.int(1))),
    ("sub", &[], &[INTS], "t=tt", Compute(|x| x.int(0) - x.int(1))),
    ("add.sat", &[], &["s32"], "t=tt", Compute(|x| x.ty.clamp(x.int(0) + x.int(1)))),
    ("sub.sat", &[], &["s32"], "t=tt", Compute(|x| x.ty.clamp(x.int(0) - x.int(1)))),
    ("add.cc", &[], &[WIDE], "t=tt", Compute(|x| x.carrying(x.bits(0) + x.bits(1)))),
    ("sub.cc", &[], &[WIDE], "t=tt", Compute(|x| x.carrying(x.bits(0) - x.bits(1)))),
    ("addc", &["cc"], &[WIDE], "t=tt", Compute(|x| x.carrying(x.bits(0) + x.bits(1) + x.carry))),
    ("subc", &["cc"], &[WIDE], "t=tt", Compute(|x| x.carrying(x.bits(0) - x.bits(1) - x.carry))),
    ("mul.lo", &[], &[INTS], "t=tt", Compute(|x| x.low())),
    ("mul.hi", &[], &[INTS], "t=tt", Compute(|x| x.high())),
    ("mul.wide", &[], &[NARROW], "w=tt", Compute(|x| x.int(0) * x.int(1))),
    ("mad.lo", &[], &[INTS], "t=ttt", Compute(|x| x.low() + x.bits(2))),
    ("mad.hi", &[], &[INTS], "t=ttt", Compute(|x| x.high() + x.bits(2))),
    ("mad.wide", &[], &[NARROW], "w=ttw", Compute(|x| x.int(0) * x.int(1) + x.bits(2))),
    ("mad.lo.cc", &[], &[WIDE], "t=ttt", Compute(|x| x.carrying(x.low() + x.bits(2)))),
    ("mad.hi.cc", &[], &[WIDE], "t=ttt", Compute(|x| x.carrying(x.high() + x.bits(2)))),
    ("madc.lo", &["cc"], &[WIDE], "t=ttt", Compute(|x| x.carrying(x.low() + x.bits(2) + x.carry))),
    ("madc.hi", &["cc"], &[WIDE], "t=ttt", Compute(|x| x.carrying(x.high() + x.bits(2) + x.carry))),
    ("sad", &[], &[INTS], "t=ttt", Compute(|x| (x.int(0) - x.int(1)).abs() + x.int(2))),
    ("div", &[], &[INTS], "t=tt", Compute(|x| x.int(0).checked_div(x.int(1)).unwrap_or(x.junk()))),
    ("rem", &[], &[INTS], "t=tt", Compute(|x| x.int(0).checked_rem(x.int(1)).unwrap_or(x.junk()))),
    ("abs", &[], &["s16 s32 s64"], "t=t", Compute(|x| x.int(0).abs())),
    ("neg", &[], &["s16 s32 s64"], "t=t", Compute(|x| -x.int(0))),
    ("min", &[], &[INTS_PACKED], "t=tt", Compute(|x| x.int(0).min(x.int(1)))),
    ("max", &[], &[INTS_PACKED], "t=tt", Compute(|x| x.int(0).max(x.int(1)))),
    ("min.relu", &[], &["s32 s16x2"], "t=tt", Compute(|x| x.int(0).min(x.int(1)).max(0))),
    ("max.relu", &[], &["s32 s16x2"], "t=tt", Compute(|x| x.int(0).max(x.int(1)).max(0))),
    ("dp4a", &[], &[WORDS, WORDS], "u=tfu", Compute(|x| does::dot(x, 8, 0))),
    ("dp2a.lo", &[], &[WORDS, WORDS], "u=tfu", Compute(|x| does::dot(x, 16, 0))),
    ("dp2a.hi", &[], &[WORDS, WORDS], "u=tfu", Compute(|x| does::dot(x, 16, 2))),

    ("and", &[], &[LOGIC], "t=tt", Compute(|x| x.bits(0) & x.bits(1))),
    ("or", &[], &[LOGIC], "t=tt", Compute(|x| x.bits(0) | x.bits(1))),
    ("xor", &[], &[LOGIC], "t=tt", Compute(|x| x.bits(0) ^ x.bits(1))),
    ("not", &[], &[LOGIC], "t=t", Compute(|x| !x.bits(0))),
    ("cnot", &[], &[BITS], "t=t", Compute(|x| (x.bits(0) == 0).into())),
    ("lop3", &[], &["b32"], "t=tttu", Compute(does::truth_table)),
    ("shl", &[], &[BITS], "t=tu", Compute(|x| x.bits(0) << x.bits(1).min(64))),
    ("shr", &[], &["b16 b32 b64 u16 u32 u64 s16 s32 s64"], "t=tu", Compute(|x| x.int(0) >> x.bits(1).min(64))),
    ("shf.l.wrap", &[], &["b32"], "t=ttu", Compute(|x| x.pair() << (x.bits(2) & 31) >> 32)),
    ("shf.l.clamp", &[], &["b32"], "t=ttu", Compute(|x| x.pair() << x.bits(2).min(32) >> 32)),
    ("shf.r.wrap", &[], &["b32"], "t=ttu", Compute(|x| x.pair() >> (x.bits(2) & 31))),
    ("shf.r.clamp", &[], &["b32"], "t=ttu", Compute(|x| x.pair() >> x.bits(2).min(32))),
    ("popc", &[], &[WIDE_BITS], "u=t", Compute(|x| x.bits(0).count_ones().into())),
    ("clz", &[], &[WIDE_BITS], "u=t", Compute(|x| (x.bits(0).leading_zeros() + x.ty.bits - 128).into())),
    ("brev", &[], &[WIDE_BITS], "t=t", Compute(|x| x.bits(0).reverse_bits() >> (128 - x.ty.bits))),
    ("bfind", &[], &[WIDE], "u=t", Compute(|x| does::top_bit(x).map_or(-1, i128::from))),
    ("bfind.shiftamt", &[], &[WIDE], "u=t", Compute(|x| does::top_bit(x).map_or(-1, |bit| (x.ty.bits - 1 - bit).into()))),
    ("bfe", &[], &[WIDE], "t=tuu", Compute(does::extract_field)),
    ("bfi", &[], &[WIDE_BITS], "t=ttuu", Compute(does::insert_field)),
    ("prmt", &[], &["b32"], "t=ttt", Compute(does::permute)),
    ("selp", &[], &[SCALARS], "t=ttp", Compute(|x| x.bits(if x.bits(2) == 0 { 1 } else { 0 }))),

    ("add", &["rn ftz sat"], &[HALVES], "t=tt", Compute(|x| x.arithmetic(Arithmetic::Add))),
    ("sub", &["rn ftz sat"], &[HALVES], "t=tt", Compute(|x| x.arithmetic(Arithmetic::Sub))),
    ("mul", &["rn ftz sat"], &[HALVES], "t=tt", Compute(|x| x.arithmetic(Arithmetic::Mul))),
    ("fma.rn", &["ftz sat"], &[HALVES], "t=ttt", Compute(|x| x.arithmetic(Arithmetic::Fma))),
    ("add", &[ROUNDING, "ftz sat"], &[LONG_FLOATS], "t=tt", Compute(|x| x.arithmetic(Arithmetic::Add))),
    ("sub", &[ROUNDING, "ftz sat"], &[LONG_FLOATS], "t=tt", Compute(|x| x.arithmetic(Arithmetic::Sub))),
    ("mul", &[ROUNDING, "ftz sat"], &[LONG_FLOATS], "t=tt", Compute(|x| x.arithmetic(Arithmetic::Mul))),
    ("fma", &[ROUNDING, "ftz sat"], &[LONG_FLOATS], "t=ttt", Compute(|x| x.arithmetic(Arithmetic::Fma))),
    ("div", &[ROUNDING, "ftz"], &[LONG_FLOATS], "t=tt", Compute(|x| x.arithmetic(Arithmetic::Div))),
    ("rcp.rn", &["ftz"], &[LONG_FLOATS], "t=t", Compute(|x| x.unary(f64::recip))),
    ("sqrt.rn", &["ftz"], &[LONG_FLOATS], "t=t", Compute(|x| x.unary(f64::sqrt))),
    ("abs", &["ftz"], &[FLOATS], "t=t", Compute(|x| does::change_sign(x, f64::abs))),
    ("neg", &["ftz"], &[FLOATS], "t=t", Compute(|x| does::change_sign(x, |value| -value))),
    ("copysign", &[], &[LONG_FLOATS], "t=tt", Compute(does::copy_sign)),
    ("min", &["ftz NaN"], &[SHORT_FLOATS], "t=tt", Compute(|x| does::extremum(x, false))),
    ("max", &["ftz NaN"], &[SHORT_FLOATS], "t=tt", Compute(|x| does::extremum(x, true))),
    ("min", &[], &["f64"], "t=tt", Compute(|x| does::extremum(x, false))),
    ("max", &[], &["f64"], "t=tt", Compute(|x| does::extremum(x, true))),
    ("testp.finite", &[], &[LONG_FLOATS], "p=t", Compute(|x| x.value(0).is_finite().into())),
    ("testp.infinite", &[], &[LONG_FLOATS], "p=t", Compute(|x| x.value(0).is_infinite().into())),
    ("testp.number", &[], &[LONG_FLOATS], "p=t", Compute(|x| (!x.value(0).is_nan()).into())),
    ("testp.notanumber", &[], &[LONG_FLOATS], "p=t", Compute(|x| x.value(0).is_nan().into())),
    ("testp.subnormal", &[], &[LONG_FLOATS], "p=t", Compute(|x| x.is_subnormal().into())),
    ("testp.normal", &[], &[LONG_FLOATS], "p=t", Compute(|x| (x.value(0).is_finite() && !x.is_subnormal()).into())),

    ("setp", &["eq ne and or xor"], &[BITS], "P=tt", Compare),
    ("setp", &["eq ne lt le gt ge and or xor"], &[INTS], "P=tt", Compare),
    ("setp", &["lo ls hi hs and or xor"], &["u16 u32 u64"], "P=tt", Compare),
    ("setp", &[CONDITIONS, "ftz and or xor"], &[FLOATS], "P=tt", Compare),
    ("set", &["eq ne and or xor"], &["u32 s32 f32 f16", BITS], "t=ff", Compare),
    ("set", &["eq ne lt le gt ge and or xor"], &["u32 s32 f32 f16", INTS], "t=ff", Compare),
    ("set", &["lo ls hi hs and or xor"], &["u32 s32 f32", "u16 u32 u64"], "t=ff", Compare),
    ("set", &[CONDITIONS, "ftz and or xor"], &["u32 s32 f32 f16", LONG_FLOATS], "t=ff", Compare),
    ("set", &[CONDITIONS, "ftz and or xor"], &["u16 s16 u32 s32 f16", "f16"], "t=ff", Compare),
    ("set", &[CONDITIONS, "ftz and or xor"], &["u32 s32 f16x2", "f16x2"], "t=ff", Compare),

    ("cvt", &[ROUNDING, "rni rzi rmi rpi ftz sat"], &[CONVERTED, CONVERTED], "T=F", Compute(does::convert)),
    ("cvt", &["rn rz"], &["f16x2", "f32"], "t=ff", ConvertPair),
    ("cvt.pack.sat", &[], &["u16 s16", "s32"], "u=ff", Compute(does::pack)),
    ("cvt.pack.sat", &[], &["u8 s8", "s32", "b32"], "u=ffu", Compute(does::pack)),

    ("mov", &[], &[MOVED], "m=m", Move),
    ("cvta", &["global const"], &["u64"], "t=m", Compute(|x| x.bits(0) + x.bits(1))),
    ("cvta.to", &["global const"], &["u64"], "t=t", Compute(|x| x.bits(0))),
    ("cvta", &["local param"], &["u64"], "t=m", Compute(|x| x.bits(0) + x.bits(1) + i128::from(LOCAL_WINDOW))),
    ("cvta.to", &["local param"], &["u64"], "t=t", Compute(|x| x.bits(0) - i128::from(LOCAL_WINDOW))),
    ("cvta", &["shared"], &["u64"], "t=m", Compute(|x| x.bits(0) + x.bits(1) + i128::from(SHARED_WINDOW))),
    ("cvta.to", &["shared"], &["u64"], "t=t", Compute(|x| if is_shared(x.values[0]) { x.bits(0) - i128::from(SHARED_WINDOW) } else { x.junk() })),
    ("isspacep.shared", &[], &[], "p=q", Compute(|x| is_shared(x.values[0]).into())),
    ("isspacep.local", &[], &[], "p=q", Compute(|x| is_local(x.values[0]).into())),
    ("isspacep.global", &[], &[], "p=q", Compute(|x| (!is_local(x.values[0]) && !is_shared(x.values[0])).into())),
    ("ld", &[LOADING], &[STORED], "v=a", Load),
    ("st", &[STORING], &[STORED], "av", Store),
    ("atom.add", &[ATOMIC], &["u32 s32 u64"], "t=at", Atomic(|x| x.int(0) + x.int(1))),
    ("atom.min", &[ATOMIC], &[WIDE], "t=at", Atomic(|x| x.int(0).min(x.int(1)))),
    ("atom.max", &[ATOMIC], &[WIDE], "t=at", Atomic(|x| x.int(0).max(x.int(1)))),
    ("atom.and", &[ATOMIC], &[WIDE_BITS], "t=at", Atomic(|x| x.bits(0) & x.bits(1))),
    ("atom.or", &[ATOMIC], &[WIDE_BITS], "t=at", Atomic(|x| x.bits(0) | x.bits(1))),
    ("atom.xor", &[ATOMIC], &[WIDE_BITS], "t=at", Atomic(|x| x.bits(0) ^ x.bits(1))),
    ("atom.inc", &[ATOMIC], &["u32"], "t=at", Atomic(|x| if x.int(0) >= x.int(1) { 0 } else { x.int(0) + 1 })),
    ("atom.dec", &[ATOMIC], &["u32"], "t=at", Atomic(|x| if (1..=x.int(1)).contains(&x.int(0)) { x.int(0) - 1 } else { x.int(1) })),
    ("atom.exch", &[ATOMIC], &["b32 b64 b128"], "t=at", Exchange),
    ("atom.cas", &[ATOMIC], &["b16 b32 b64 b128"], "t=att", Exchange),
    ("fence", &["sc acq_rel acquire release cta cluster gpu sys"], &[], "", Nothing),
    ("membar", &["cta gl sys"], &[], "", Nothing),
    ("nanosleep", &[], &["u32"], "t", Nothing),

    ("bar.sync", &["cta"], &[], "u", Barrier),
    ("barrier.sync", &["cta aligned"], &[], "u", Barrier),
    ("shfl.sync.up", &[], &["b32"], "o=tuuu", Collective(Shuffle(Up))),
    ("shfl.sync.down", &[], &["b32"], "o=tuuu", Collective(Shuffle(Down))),
    ("shfl.sync.bfly", &[], &["b32"], "o=tuuu", Collective(Shuffle(Butterfly))),
    ("shfl.sync.idx", &[], &["b32"], "o=tuuu", Collective(Shuffle(Index))),
    ("vote.sync.ballot", &[], &["b32"], "t=pu", Collective(Ballot)),

    ("bra", &["uni"], &[], "l", Branch),
    ("brx.idx", &["uni"], &[], "uL", BranchIndexed),
    ("call", &["uni"], &[], "", Call),
    ("ret", &["uni"], &[], "", Return),
    ("exit", &[], &[], "", Exit),
    ("trap", &[], &[], "", Trap),
    ("brkpt", &[], &[], "", Trap),
];

fn position(list: &str, word: &str) -> Option<usize> {
    list.split(' ').position(|item| item == word)
}

impl Form {
    pub fn parse(text: &str) -> Form {
        let (types, mut words): (Vec<_>, Vec<_>) =
            text.split('.').partition(|word| Type::parse(word).is_some());
        // `red` is `atom` without the result.
        let is_reduction = words.first() == Some(&"red");
        if is_reduction {
            words[0] = "atom";
        }
        let row = ROWS.iter().find(|(name, optional, choices, ..)| {
            let is_allowed = |word: &&str| {
                name.split('.').any(|part| part == *word)
                    || optional.iter().any(|list| position(list, word).is_some())
            };
            name.split('.').next() == words.first().copied()
                && name.split('.').all(|part| words.contains(&part))
                && words.iter().all(is_allowed)
                && choices.len() == types.len()
                && choices.iter().zip(&types).all(|(list, ty)| position(list, ty).is_some())
        });
        let (signature, action) = match row {
            Some((.., Atomic(formula))) if is_reduction => ("at", Atomic(*formula)),
            Some(&(.., signature, action)) if !is_reduction => (signature, action),
            _ => ("", Unknown),
        };
        let modifiers = words.get(1..).unwrap_or_default();
        let choice = |list: &str| modifiers.iter().find_map(|word| position(list, word));
        let has = |list: &str| choice(list).is_some();
        let ty = types.first().and_then(|name| Type::parse(name)).unwrap_or(Type::B32);
        let roundings = [NEAREST, Round::TowardZero, Round::TowardNegative, Round::TowardPositive];
        let combiners: [fn(bool, bool) -> bool; 3] = [|a, b| a & b, |a, b| a | b, |a, b| a ^ b];
        let spaces = [Space::Global, Space::Global, Space::Shared, Space::Local, Space::Parameter];
        let unsigned_condition = choice("lo ls hi hs").map(|index| [1, 3, 4, 6][index]);
        let mut meaning = Meaning {
            action,
            signature,
            ty,
            from: types.get(1).and_then(|name| Type::parse(name)).unwrap_or(ty),
            space: choice("global const shared local param").map_or(Space::Generic, |index| spaces[index]),
            lanes: choice("v2 v4").map_or(1, |index| 2 << index),
            is_strong: has("volatile relaxed acquire release"),
            round: roundings[choice(ROUNDING).or(choice("rni rzi rmi rpi")).unwrap_or(0)],
            rounds_to_integer: has("rni rzi rmi rpi"),
            saturates: has("sat"),
            flushes: has("ftz"),
            sets_carry: has("cc"),
            keeps_nan: has("NaN"),
            condition: choice(CONDITIONS).map(|index| index as u8 + 1).or(unsigned_condition).unwrap_or(0),
            combine: choice("and or xor").map(|index| combiners[index]),
        };
        if !words.first().is_some_and(|name| meaning.is_complete(name, has)) {
            meaning.action = Unknown;
        }
        Form { text: text.into(), meaning }
    }
}

impl Meaning {
    /// Whether the modifiers are compatible, and no required one is missing.
    fn is_complete(&self, name: &str, has: impl Fn(&str) -> bool) -> bool {
        let Meaning { ty, from, .. } = *self;
        match name {
            "ld" | "st" => {
                let is_ordered = has("relaxed acquire release");
                ty.bits * self.lanes <= 128
                    && is_ordered == has("cta cluster gpu sys")
                    && !((is_ordered || has("volatile")) && has("local param const"))
            }
            "set" | "setp" => self.condition != 0,
            "cvta" => self.space != Space::Generic,
            "fence" | "membar" => has("cta cluster gpu gl sys"),
            "cvt" if has("pack") => true,
            "cvt" => match (ty.is_float(), from.is_float()) {
                (false, false) => {
                    let can_overflow =
                        [i128::MIN, i128::MAX].iter().any(|&x| ty.clamp(from.clamp(x)) != from.clamp(x));
                    !has(ROUNDING) && !self.rounds_to_integer && (can_overflow || !self.saturates)
                }
                (false, true) => self.rounds_to_integer,
                (true, false) => has(ROUNDING),
                (true, true) => {
                    has(ROUNDING) == (ty.lane().bits < from.bits) && (ty == from || !self.rounds_to_integer)
                }
            },
            "fma" | "div" if ty.is_float() && !has(ROUNDING) => false,
            _ => !(ty.is_float() && ty.bits == 64 && has("ftz sat")),
        }
    }
}
