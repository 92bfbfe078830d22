//! Local rewrites, which make addresses and loop counts constant, and cancel the moves between lanes, bytes and halves.
//!
//! They are what makes each lane of a vector give the same formula. Anything deeper is left to the solver.

use eyot_ir::working::{low_bits, sign_extend};

use super::{Args, Op, Sort, Term};

/// Constants wider than this are not folded.
const FOLDED_BITS: u32 = 128;

/// A simpler term that equals `op` of `args`, if there is one.
pub(super) fn simplify<'t>(op: Op, sort: Sort, args: &[Term<'t>]) -> Option<Term<'t>> {
    match (op, sort, args) {
        (Op::Concat, _, parts) => Some(concat(parts)),
        (Op::Extract { low }, Sort::Bits(width), &[x]) => extract(x, low, width),
        (Op::SignExtend, Sort::Bits(width), &[x]) => extend(x, width),
        (Op::Select, _, &[condition, yes, no]) => select(condition, yes, no),
        (Op::Decode, _, &[bits]) => {
            bits.matching(Op::Encode).map(|[float, _]| float).filter(|x| x.sort() == sort)
        }
        (Op::Not, _, &[x]) => match small_value(x) {
            Some(bits) => Some(x.like(!bits)),
            None => x.matching(Op::Not).map(|[x]| x),
        },
        (Op::Float(_) | Op::Encode | Op::Uninterpreted, ..) => None,
        (_, _, &[x, y]) => match (small_value(x), small_value(y)) {
            (Some(a), Some(b)) => fold(op, a, b, x),
            (Some(_), None) if commutes(op) => Some(x.terms.make(op, sort, &[y, x])),
            (None, Some(bits)) => with_constant(op, x, bits),
            _ => with_variables(op, x, y),
        },
        _ => None,
    }
}

fn small_value(x: Term) -> Option<u128> {
    x.value().filter(|_| x.width() <= FOLDED_BITS)
}

fn commutes(op: Op) -> bool {
    matches!(op, Op::And | Op::Or | Op::Xor | Op::Add | Op::Mul | Op::Equal)
}

/// `first` is the constant `x`.
fn fold(op: Op, x: u128, y: u128, first: Term) -> Option<Term> {
    let width = first.width();
    let count = y.min(width.into()) as u32;
    let bits = match op {
        Op::Equal => return Some(first.terms.truth(x == y)),
        Op::Below => return Some(first.terms.truth(x < y)),
        Op::Less => return Some(first.terms.truth(sign_extend(x, width) < sign_extend(y, width))),
        Op::And => x & y,
        Op::Or => x | y,
        Op::Xor => x ^ y,
        Op::Add => x.wrapping_add(y),
        Op::Sub => x.wrapping_sub(y),
        Op::Mul => x.wrapping_mul(y),
        Op::Udiv => x.checked_div(y)?,
        Op::Urem => x.checked_rem(y)?,
        Op::Shl => x.unbounded_shl(count),
        Op::Ushr => x.unbounded_shr(count),
        Op::Sshr => sign_extend(x, width).unbounded_shr(count).cast_unsigned(),
        _ => return None,
    };
    Some(first.like(bits))
}

fn with_constant(op: Op, x: Term, bits: u128) -> Option<Term> {
    let (width, terms) = (x.width(), x.terms);
    let is_full = bits == low_bits(width);
    let count = u32::try_from(bits).ok().filter(|&count| count < width);
    Some(match op {
        Op::Or | Op::Xor | Op::Add | Op::Shl | Op::Ushr | Op::Sshr if bits == 0 => x,
        Op::And | Op::Mul if bits == 0 => x.like(0),
        Op::And if is_full => x,
        Op::Or if is_full => x.like(bits),
        Op::Xor if is_full => !x,
        Op::Mul if bits == 1 => x,
        Op::Sub => x + x.like(bits.wrapping_neg()),
        Op::And | Op::Or | Op::Xor if x.op() == Op::Concat => {
            terms.concat(placed_parts(x).map(|(low, part)| part.binary(op, part.like(bits >> low))))
        }
        Op::And if bits == low_bits(bits.count_ones()) => x.extract(0, bits.count_ones()).resize(width),
        Op::Add => match x.matching(Op::Add) {
            Some([base, offset]) if offset.value().is_some() => base + (offset + x.like(bits)),
            _ => add_within_page(x, x.like(bits))?,
        },
        Op::Shl => terms.concat([terms.constant(count?, 0), x.extract(0, width - count?)]),
        Op::Ushr => x.extract(count?, width - count?).resize(width),
        Op::Sshr => x.extract(count?, width - count?).sign_extend(width),
        Op::Equal if width == 1 => x ^ x.like(!bits),
        Op::Equal => match x.args()[..] {
            [low, high] if x.op() == Op::Concat && high.value().is_some() => {
                low.equals(low.like(bits)) & high.equals(high.like(bits >> low.width()))
            }
            _ => return None,
        },
        _ => return None,
    })
}

fn with_variables<'t>(op: Op, x: Term<'t>, y: Term<'t>) -> Option<Term<'t>> {
    Some(match op {
        Op::And | Op::Or if x == y => x,
        Op::Xor | Op::Sub if x == y => x.like(0),
        Op::Equal if x == y => x.terms.truth(true),
        Op::And if are_opposite(x, y) => x.like(0),
        Op::Or if are_opposite(x, y) => !x.like(0),
        Op::Or if x.op() == Op::Concat && y.op() == Op::Concat => {
            let either = |(low, part): (u32, Term<'t>)| match (part, y.extract(low, part.width())) {
                (zero, part) | (part, zero) if zero.value() == Some(0) => Some(part),
                _ => None,
            };
            x.terms.concat(placed_parts(x).map(either).collect::<Option<Args>>()?)
        }
        // The two sides of a branch meet again.
        Op::Or => match (x.matching(Op::And)?, y.matching(Op::And)?) {
            ([path, taken], [other, untaken]) if path == other && are_opposite(taken, untaken) => path,
            _ => return None,
        },
        Op::Add => add_within_page(x, y)?,
        _ => return None,
    })
}

fn are_opposite(x: Term, y: Term) -> bool {
    x.matching(Op::Not) == Some([y]) || y.matching(Op::Not) == Some([x])
}

/// Adds to the constant low part of `address`, if `offset` is too small to carry out of it.
fn add_within_page<'t>(address: Term<'t>, offset: Term<'t>) -> Option<Term<'t>> {
    let [low, page] = address.matching(Op::Concat)?;
    let greatest = match offset.matching(Op::Concat) {
        Some([index, zeros]) if zeros.value() == Some(0) && index.width() < FOLDED_BITS => {
            low_bits(index.width())
        }
        _ => offset.value()?,
    };
    let fits = small_value(low)?.checked_add(greatest)? <= low_bits(low.width());
    fits.then(|| address.terms.concat([low + offset.extract(0, low.width()), page]))
}

/// The parts of a concatenation, each with the position of its lowest bit.
fn placed_parts(x: Term<'_>) -> impl Iterator<Item = (u32, Term<'_>)> {
    x.args().into_iter().scan(0, |low, part| Some((std::mem::replace(low, *low + part.width()), part)))
}

fn extract(x: Term, low: u32, width: u32) -> Option<Term> {
    let (terms, end) = (x.terms, low + width);
    Some(match x.op() {
        _ if width == x.width() => x,
        Op::Constant(bits) => terms.constant(width, bits.unbounded_shr(low)),
        Op::Extract { low: start } => x.args()[0].extract(start + low, width),
        Op::Concat => terms.concat(placed_parts(x).filter_map(|(start, part)| {
            let (from, to) = (low.max(start), end.min(start + part.width()));
            (from < to).then(|| part.extract(from - start, to - from))
        })),
        Op::SignExtend if end <= x.args()[0].width() => x.args()[0].extract(low, width),
        Op::SignExtend => {
            let narrow = x.args()[0];
            let from = low.min(narrow.width() - 1);
            narrow.extract(from, narrow.width() - from).sign_extend(width)
        }
        _ => return None,
    })
}

fn extend(x: Term, width: u32) -> Option<Term> {
    match x.op() {
        _ if width == x.width() => Some(x),
        Op::Constant(bits) if width <= FOLDED_BITS => {
            Some(x.terms.constant(width, sign_extend(bits, x.width()).cast_unsigned()))
        }
        Op::SignExtend => Some(x.args()[0].sign_extend(width)),
        _ => None,
    }
}

fn concat<'t>(parts: &[Term<'t>]) -> Term<'t> {
    let flat =
        |part: &Term<'t>| if part.op() == Op::Concat { part.args() } else { Args::from_elem(*part, 1) };
    let mut joined = Args::new();
    for part in parts.iter().flat_map(flat) {
        let mut part = part;
        while let Some(both) = joined.last().and_then(|&low| join(low, part)) {
            joined.pop();
            part = both;
        }
        joined.push(part);
    }
    match joined[..] {
        [whole] => whole,
        _ => parts[0].terms.intern(
            Op::Concat,
            Sort::Bits(joined.iter().map(|part| part.width()).sum()),
            &joined,
        ),
    }
}

/// One term for two neighbouring parts of a concatenation.
fn join<'t>(low: Term<'t>, high: Term<'t>) -> Option<Term<'t>> {
    let width = low.width() + high.width();
    match (low.op(), high.op()) {
        (Op::Constant(x), Op::Constant(y)) if width <= FOLDED_BITS || y == 0 => {
            Some(low.terms.constant(width, x | y.unbounded_shl(low.width())))
        }
        (Op::Extract { low: start }, Op::Extract { low: next })
            if next == start + low.width() && low.args() == high.args() =>
        {
            Some(low.args()[0].extract(start, width))
        }
        (_, Op::SignExtend) if high.args()[0] == low.sign() => Some(low.sign_extend(width)),
        _ => None,
    }
}

fn select<'t>(condition: Term<'t>, yes: Term<'t>, no: Term<'t>) -> Option<Term<'t>> {
    if let Some(holds) = condition.value() {
        return Some(if holds == 1 { yes } else { no });
    }
    if let Some([opposite]) = condition.matching(Op::Not) {
        return Some(opposite.select(no, yes));
    }
    match (yes.matching(Op::Select), no.matching(Op::Select)) {
        _ if yes == no => Some(yes),
        (Some([inner, yes, _]), _) if inner == condition => Some(condition.select(yes, no)),
        (_, Some([inner, _, no])) if inner == condition => Some(condition.select(yes, no)),
        _ => None,
    }
}
