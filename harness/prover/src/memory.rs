//! Symbolic memory: a few objects, each in a page of its own, whose address is a variable.

use std::ops::Range;

use anyhow::{Context, Result, bail};

use crate::semantics::{Effects, look_up};
use crate::term::{Term, Terms};

/// The width of an offset within a page.
const OFFSET_BITS: u32 = 16;

#[derive(Clone)]
pub struct Object<'t> {
    page: Term<'t>,
    pub bytes: Vec<Term<'t>>,
    /// For each byte, the condition under which it was read or written.
    pub touched: Vec<Term<'t>>,
}

impl<'t> Object<'t> {
    pub fn new(terms: &'t Terms, pointer_bits: u32, bytes: Vec<Term<'t>>) -> Self {
        let touched = vec![terms.truth(false); bytes.len()];
        Self { page: terms.variable(pointer_bits - OFFSET_BITS), bytes, touched }
    }

    pub fn address(&self, offset: usize) -> Term<'t> {
        let terms = self.page.terms();
        terms.concat([terms.constant(OFFSET_BITS, offset as u128), self.page])
    }
}

pub struct Memory<'t> {
    pub objects: Vec<Object<'t>>,
}

impl<'t> Memory<'t> {
    pub fn read(
        &mut self,
        address: Term<'t>,
        len: usize,
        effects: &mut Effects<'t>,
    ) -> Result<Vec<Term<'t>>> {
        let (object, offset) = self.locate(address, len, effects)?;
        Ok(match known_range(object, offset, len) {
            Some(range) => object.bytes[range].to_vec(),
            None => (0..len).map(|byte| look_up(&object.bytes, offset + offset.like(byte as u128))).collect(),
        })
    }

    pub fn write(&mut self, address: Term<'t>, bytes: &[Term<'t>], effects: &mut Effects<'t>) -> Result<()> {
        let (object, offset) = self.locate(address, bytes.len(), effects)?;
        if offset.value().is_none() {
            bail!("the prover cannot follow a store to a variable address");
        }
        let range = known_range(object, offset, bytes.len()).unwrap_or_default();
        for (old, &new) in object.bytes[range].iter_mut().zip(bytes) {
            *old = effects.runs().select(new, *old);
        }
        Ok(())
    }

    /// The object and the offset of an access. This also records the access, and any fault.
    fn locate(
        &mut self,
        address: Term<'t>,
        len: usize,
        effects: &mut Effects<'t>,
    ) -> Result<(&mut Object<'t>, Term<'t>)> {
        let (offset, page) =
            (address.resize(OFFSET_BITS), address.extract(OFFSET_BITS, address.width() - OFFSET_BITS));
        let object = self.objects.iter_mut().find(|object| object.page == page);
        let object = object.context("the prover cannot tell which object an address is in")?;
        let starts = (object.bytes.len() + 1).saturating_sub(len);
        effects.fault_if(!offset.is_below(offset.like(starts as u128)), "an access out of bounds");
        let range = known_range(object, offset, len).unwrap_or(0..object.bytes.len());
        for (touched, at) in object.touched[range.clone()].iter_mut().zip(range) {
            let is_inside = (offset.like(at as u128) - offset).is_below(offset.like(len as u128));
            *touched = *touched | (effects.runs() & is_inside);
        }
        Ok((object, offset))
    }
}

/// The bytes of an access, if its offset is constant and in bounds.
fn known_range(object: &Object, offset: Term, len: usize) -> Option<Range<usize>> {
    let start = offset.value()? as usize;
    (start + len <= object.bytes.len()).then_some(start..start + len)
}
